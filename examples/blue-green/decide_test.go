package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func deployment(colour, image string, available int) string {
	return fmt.Sprintf(`"%s.deployment": {"metadata": {"generation": 1, "annotations": {%q: %q}}, "spec": {"replicas": 2},
		"status": {"observedGeneration": 1, "updatedReplicas": 2, "availableReplicas": %d}}`,
		colour, imageAnnotation, image, available)
}

func service(colour string) string {
	return fmt.Sprintf(`"service.object": {"metadata": {"annotations": {%q: %q}}}`, colourAnnotation, colour)
}

// ask gives the answer for the image v2 as "colour=image ... -> live colour".
func ask(observed ...string) (string, error) {
	input := `{"params": {"image": "v2", "port": 80, "replicas": 2}, "observed": {` + strings.Join(observed, ",") + "}}"
	var output, summary strings.Builder
	if err := run(strings.NewReader(input), &output); err != nil {
		return "", err
	}
	var answer Answer
	err := json.Unmarshal([]byte(output.String()), &answer)
	for _, component := range answer.Components {
		if app, ok := component["app"].(fields); ok {
			fmt.Fprintf(&summary, "%s=%s ", component["name"], app["image"])
		}
	}
	return summary.String() + "-> " + answer.Outputs["colour"], err
}

func TestTrafficMovesOnlyToAColourThatServes(t *testing.T) {
	blue, old := service("blue"), deployment("blue", "v1", 2)
	for _, test := range []struct {
		name, want string
		observed   []string
	}{
		{"first install", "blue=v2 -> blue", nil},
		{"at rest", "green=v2 -> green", []string{service("green"), deployment("green", "v2", 2)}},
		{"a new image", "blue=v1 green=v2 -> blue", []string{blue, old}},
		{"half ready", "blue=v1 green=v2 -> blue", []string{blue, old, deployment("green", "v2", 1)}},
		{"ready with another image", "blue=v1 green=v2 -> blue", []string{blue, old, deployment("green", "v3", 2)}},
		{"ready", "green=v2 -> green", []string{blue, old, deployment("green", "v2", 2)}},
		{"taken back", "blue=v2 -> blue", []string{blue, deployment("blue", "v2", 2), deployment("green", "v3", 0)}},
	} {
		if got, err := ask(test.observed...); got != test.want || err != nil {
			t.Errorf("%s: got %q, %v; want %q", test.name, got, err, test.want)
		}
	}
}

func TestAnUnknownColourIsAnError(t *testing.T) {
	if _, err := ask(service("red")); err == nil || !strings.Contains(err.Error(), `"red"`) {
		t.Errorf("got %v", err)
	}
}
