package history

// checkHealing requires the cluster to have healed by itself once the faults stopped.
func (j *judge) checkHealing() {
	if j.Unsettled != "" {
		j.reportf("not-healed", "%s", j.Unsettled)
	}
}
