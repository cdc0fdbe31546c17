//go:build !race

package simulation_test

const defaultSeeds = enoughSeeds
