package harness

// For returns the result, reporting to a test. It lets a command that ran in the test's own process be
// checked like a program.
func (r Result) For(t T) Result {
	r.t = t
	return r
}
