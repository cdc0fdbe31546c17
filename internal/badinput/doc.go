// Package badinput holds only tests: a whole node meets malformed input, input beyond its stated
// limits, and overload.
package badinput
