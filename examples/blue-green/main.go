// Command blue-green is the module of a ComponentType. It reads its input from standard input, and writes the
// components that it wants to standard output.
package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
)

func main() {
	if err := run(os.Stdin, os.Stdout); err != nil {
		// The Platform's message quotes standard error.
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(stdin io.Reader, stdout io.Writer) error {
	var input Input
	if err := json.NewDecoder(stdin).Decode(&input); err != nil {
		return fmt.Errorf("cannot read the input: %w", err)
	}
	answer, err := decide(input)
	if err != nil {
		return err
	}
	return json.NewEncoder(stdout).Encode(answer)
}
