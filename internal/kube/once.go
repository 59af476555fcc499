package kube

// Once returns a function that calls read the first time, and gives every caller that outcome. Unlike with
// sync.OnceValues, those who wait for a slow read wait on a channel, so a simulated clock can go on meanwhile.
func Once[T any](read func() (T, error)) func() (T, error) {
	var value T
	var err error
	first := make(chan struct{}, 1)
	first <- struct{}{}
	done := make(chan struct{})
	return func() (T, error) {
		select {
		case <-first:
			defer close(done)
			value, err = read()
		case <-done:
		}
		return value, err
	}
}
