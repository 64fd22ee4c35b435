module wasmhost/guest

go 1.25
