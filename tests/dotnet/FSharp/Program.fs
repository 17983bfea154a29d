// F# slices a tensor as it does an array, which is the reference here.

open System
open DLFerry

let mutable passed = 0

let check expected actual =
    if expected <> actual then
        failwith $"check {passed + 1} gave %A{actual}, not %A{expected}"

    passed <- passed + 1

let same (expected: Array) (actual: DLTensor<int>) =
    check [| for axis in 0 .. expected.Rank - 1 -> expected.GetLongLength axis |] (actual.Shape.ToArray())
    check (Seq.cast<int> expected |> Seq.toArray) (actual.ToArray())

let refuses<'Error when 'Error :> exn> (slice: unit -> DLTensor<int>) =
    check true (try slice () |> ignore; false with :? 'Error -> true)

[<EntryPoint>]
let main _ =
    use _scope = new TensorScope()
    let row = [| 0..4 |]
    let cube = Array3D.init 2 3 4 (fun i j k -> 100 * i + 10 * j + k)
    let v, t = DLTensor.Wrap row, DLTensor.Wrap cube

    for first in -2 .. 6 do
        for last in -2 .. 6 do
            same row[first..last] v[first..last]

    same row[2..] v[2..]
    same row[..2] v[..2]
    same row[*] v[*]
    same row[1..3] v[1L .. 3L]
    same row[1..] v[1L .. Int64.MaxValue]
    same cube[*, 1.., ..2] t[*, 1.., ..2]
    same cube[1, *, 1..2] t[1, *, 1..2]
    same cube[*, 2, 3] t[*, 2, 3]
    same cube[0..0, *, *] t[0..0]
    same cube[1, 1.., *] (((t :> DLTensor)[1, 1..]).As<int>())

    check 123 t[1, 2, 3]
    check 123 (t.Reshape(1L, 1L, 2L, 3L, 4L)[0L, 0L, 1L, 2L, 3L])
    check 123 (t.Reshape(1L, 1L, 2L, 3L, 4L)[0, 0, 1, 2, 3])
    t[1, *, *][2, 3] <- 7
    check 7 cube[1, 2, 3]

    refuses<IndexOutOfRangeException> (fun () -> t[2, *])
    refuses<ArgumentException> (fun () -> v[*, *])
    refuses<ArgumentException> (fun () -> v[0.5..])
    printfn $"{passed} passed"
    0
