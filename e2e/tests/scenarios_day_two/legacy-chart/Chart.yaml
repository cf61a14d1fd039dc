apiVersion: v2
name: shop
description: A product as it was installed before it became a Platform
version: 1.4.0
