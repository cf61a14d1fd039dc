package main

import "fmt"

// Input is the part of a module's input that this one reads.
type Input struct {
	Params Params `json:"params"`
	// Observed holds the live objects of this component, by step.
	Observed map[string]Object `json:"observed"`
}

// Params are the arguments, as the schema in type.yaml has checked and defaulted them.
type Params struct {
	Image    string `json:"image"`
	Port     int    `json:"port"`
	Replicas int    `json:"replicas"`
	// A secret output in Env is a placeholder, which works wherever the answer repeats it.
	Env map[string]string `json:"env"`
}

// Object has the fields that are read of a Deployment or a Service.
type Object struct {
	Metadata struct {
		Generation  int
		Annotations map[string]string
	}
	Spec   struct{ Replicas int }
	Status struct{ ObservedGeneration, UpdatedReplicas, AvailableReplicas int }
}

// Answer is what a module writes.
type Answer struct {
	Components []fields          `json:"components"`
	Outputs    map[string]string `json:"outputs"`
}

type fields = map[string]any

const (
	// On the Service: the colour that it sends traffic to.
	colourAnnotation = "example.com/colour"
	// On a Deployment: its image as the arguments had it. An image mirror may have changed the container's.
	imageAnnotation = "example.com/image"
)

var other = map[string]string{"blue": "green", "green": "blue"}

// decide keeps no state: the Service says which colour is live, and that Deployment which image it runs.
func decide(input Input) (Answer, error) {
	live, wanted := "blue", input.Params.Image
	if service, exists := input.Observed["service.object"]; exists {
		live = service.Metadata.Annotations[colourAnnotation]
	}
	next, known := other[live]
	if !known {
		return Answer{}, fmt.Errorf("the Service's %s is %q; set it to blue or green", colourAnnotation, live)
	}
	running := input.Observed[live+".deployment"].Metadata.Annotations[imageAnnotation]
	switch {
	case running == "" || running == wanted:
		return answer(input.Params, live, app(input.Params, live, wanted)), nil
	case serves(input.Observed[next+".deployment"], wanted):
		// The old colour is left out. It is deleted once the Service has moved.
		return answer(input.Params, next, app(input.Params, next, wanted)), nil
	default:
		return answer(input.Params, live, app(input.Params, live, running), app(input.Params, next, wanted)), nil
	}
}

// serves says whether all pods of a Deployment run an image, and are available.
func serves(deployment Object, image string) bool {
	status, replicas := deployment.Status, deployment.Spec.Replicas
	return deployment.Metadata.Annotations[imageAnnotation] == image &&
		status.ObservedGeneration == deployment.Metadata.Generation &&
		status.UpdatedReplicas == replicas && status.AvailableReplicas == replicas
}

func app(params Params, colour, image string) fields {
	return fields{
		"name": colour,
		"app":  fields{"image": image, "port": params.Port, "replicas": params.Replicas, "env": params.Env},
		// The annotation changes together with the pods, so the two cannot disagree.
		"overrides": fields{"deployment": fields{"metadata": fields{"annotations": fields{imageAnnotation: image}}}},
	}
}

func answer(params Params, live string, apps ...fields) Answer {
	// An app's pods have its name as a label, and its host starts with that name.
	selector := fields{"platform-operator.dev/app": fmt.Sprintf("${%s.host.split('.')[0]}", live)}
	service := fields{
		"name": "service",
		"resource": fields{
			"apiVersion": "v1",
			"kind":       "Service",
			"metadata":   fields{"annotations": fields{colourAnnotation: live}},
			"spec":       fields{"selector": selector, "ports": []fields{{"port": params.Port}}},
		},
	}
	url := fmt.Sprintf("http://${service.metadata.name}.${platform.namespace}.svc:%d", params.Port)
	return Answer{append(apps, service), map[string]string{"url": url, "colour": live}}
}
