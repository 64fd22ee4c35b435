;; Returns its argument, after misbehaving in the way that it selects.
(component
  (core module $guest
    (memory $first 1)
    (memory $second 1)
    (table $table 1 funcref)
    (func $act (export "act") (param $n i32) (result i32)
      (if (i32.eq (local.get $n) (i32.const 1)) (then unreachable))
      (if (i32.eq (local.get $n) (i32.const 2)) (then (drop (call $act (local.get $n)))))
      (if (i32.eq (local.get $n) (i32.const 3)) (then (loop $forever (br $forever))))
      ;; 10 MiB in each memory: within the limit apart, and over it together.
      (if (i32.eq (local.get $n) (i32.const 4)) (then
        (drop (memory.grow $first (i32.const 160)))
        (drop (memory.grow $second (i32.const 160)))))
      (if (i32.eq (local.get $n) (i32.const 5)) (then
        (drop (table.grow $table (ref.null func) (i32.const 5000000)))))
      (local.get $n)))
  (core instance $guest (instantiate $guest))
  (func (export "act") (param "n" s32) (result s32) (canon lift (core func $guest "act"))))
