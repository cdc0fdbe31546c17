// Package layout holds the test that keeps the module's imports pointing one way.
package layout
