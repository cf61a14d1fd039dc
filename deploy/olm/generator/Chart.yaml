apiVersion: v2
name: olm-generator
description: Never installed. scripts/generate renders it to turn the plain manifest into an OLM bundle
version: 0.0.0
