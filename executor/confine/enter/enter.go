// Package enter is the step between the server and a confined program, which Go cannot take between fork and exec.
//
// The server starts itself again with the arguments Name, the descriptor of a Landlock ruleset, the program's path,
// and the program's own arguments. This package imports little, so that its init comes before nearly all others.
package enter

// Name is the first of those arguments.
const Name = "kaon-confine"
