// Answers, for each JSON case on standard input, whether Go's own transparency log code accepts it.
package main

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

// A claim that Leaf is at Index under the checkpoint, or, with Earlier, that the checkpoint extends that one.
type claim struct {
	Key, Checkpoint, Earlier string
	Leaf                     []byte
	Index                    int64
	Proof                    []tlog.Hash
}

func open(key, signed string) (tree tlog.Tree, err error) {
	verifier, err := note.NewVerifier(key)
	if err != nil {
		return tree, err
	}
	opened, err := note.Open([]byte(signed), note.VerifierList(verifier))
	if err != nil {
		return tree, err
	}
	// tlog.ParseTree takes only the origin of Go's checksum database.
	lines := strings.Split(opened.Text, "\n")
	if len(lines) != 4 || lines[0] != verifier.Name() {
		return tree, fmt.Errorf("not a checkpoint of %s", verifier.Name())
	}
	if tree.N, err = strconv.ParseInt(lines[1], 10, 64); err != nil {
		return tree, err
	}
	tree.Hash, err = tlog.ParseHash(lines[2])
	return tree, err
}

func check(c claim) error {
	tree, err := open(c.Key, c.Checkpoint)
	if err != nil {
		return err
	}
	if c.Earlier == "" {
		return tlog.CheckRecord(c.Proof, tree.N, tree.Hash, c.Index, tlog.RecordHash(c.Leaf))
	}
	earlier, err := open(c.Key, c.Earlier)
	if err != nil {
		return err
	}
	return tlog.CheckTree(c.Proof, tree.N, tree.Hash, earlier.N, earlier.Hash)
}

func main() {
	input := json.NewDecoder(os.Stdin)
	for {
		var c claim
		if err := input.Decode(&c); err == io.EOF {
			return
		} else if err != nil {
			log.Fatal(err)
		}
		if check(c) == nil {
			fmt.Println("accepted")
		} else {
			fmt.Println("rejected")
		}
	}
}
