// Package scenarios has only tests. Each puts a whole cluster in a situation that has cost a
// replicated log data or availability, and checks the outcome through the exported API.
package scenarios
