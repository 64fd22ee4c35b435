;; Returns `count` strings of `length` bytes. They overlap, so they cost the guest next to nothing.
(component
  (core module $guest
    (memory (export "memory") 32)
    (func (export "bulk") (param $count i32) (param $length i32) (result i32)
      (local $entry i32)
      (i32.store (i32.const 0) (i32.const 8))
      (i32.store (i32.const 4) (local.get $count))
      (loop $next
        (local.set $entry (i32.shl (local.get $count) (i32.const 3)))
        (i32.store (local.get $entry) (i32.const 0x100000))
        (i32.store offset=4 (local.get $entry) (local.get $length))
        (br_if $next (local.tee $count (i32.sub (local.get $count) (i32.const 1)))))
      (i32.const 0)))
  (core instance $guest (instantiate $guest))
  (func (export "bulk") (param "count" s32) (param "length" s32) (result (list string))
    (canon lift (core func $guest "bulk") (memory (core memory $guest "memory")))))
