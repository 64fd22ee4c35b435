// Package running is the specimen's scan.
package running

import types "go.bytecodealliance.org/pkg/wit/types"

func Scan(before types.Option[uint64], n uint64) (types.Option[uint64], uint64) {
	sum := before.SomeOr(0) + n
	if n == 0 {
		return types.None[uint64](), sum
	}
	return types.Some(sum), sum
}
