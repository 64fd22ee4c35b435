package quiet

import "time"

type Seen struct {
	Last   int64
	Warned bool
}

type Quiet struct{}

func (Quiet) Scan(_ *Seen, second int64) (*Seen, *int64) {
	return &Seen{Last: second}, nil
}

func (Quiet) Timer(seen Seen) time.Time {
	if seen.Warned {
		return time.Unix(seen.Last+6, 0)
	}
	return time.Unix(seen.Last+3, 0)
}

func (Quiet) OnTimer(seen Seen) (*Seen, int64) {
	if seen.Warned {
		return nil, -seen.Last
	}
	return &Seen{seen.Last, true}, seen.Last
}

func (Quiet) Migrate(last int64) (Seen, error) {
	return Seen{Last: last}, nil
}
