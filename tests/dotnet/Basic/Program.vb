' Visual Basic names the typed tensor, and uses it in generic code of its own.

Imports System.IO
Imports System.Numerics
Imports DLFerry

Module Program
    Private s_passed As Integer

    Sub Main()
        Using New TensorScope()
            Dim values As Single() = {0, 1, 2, 3, 4, 5}
            Dim t As DLTensor(Of Single) = DLTensor.Wrap(values, 3, 2)
            t(2, 1) = 50
            Check(50.0F, values(5))
            Check(50.0F, Last(t))
            Check(2L, t.Shape.ToArray()(1))
            Check("[3 50]", t(Range.StartAt(New Index(1)), 1).ToString())
            Check("[1 3]", t.Slice(0, 0, 2).Select(1, 1).ToString())
            Check(50.0, t.Cast(Of Double)()(2, 1))
            Check(True, TypeOf DLTensor.Zeros(DType.Int32, 1) Is DLTensor(Of Integer))
            Check(7, Filled(DLTensor.Zeros(Of Integer)(1, 1, 1, 1, 1), 7)(0, 0, 0, 0, 0))
            Check(3.0F, DLTensor.WrapStructs({New Vector3(1, 2, 3)}).As(Of Single)()(0, 2))

            Using lease As TensorLease(Of Single) = t.Borrow()
                Check(6, lease.Memory.Length)
            End Using

            Using store = TensorStore.CreateTemporary(), stream As New MemoryStream()
                Dim frame As DLTensor(Of Byte) = store.Create(Of Byte)("frame", New Long() {2})
                store.Seal(Filled(frame, CByte(9)))
                store.Get("frame").Save(stream)
                stream.Position = 0
                Check("[9 9]", DLTensor.Load(stream).ToString())
            End Using
        End Using
        Console.WriteLine($"{s_passed} passed")
    End Sub

    Private Function Last(Of T As Structure)(tensor As DLTensor(Of T)) As T
        Return tensor.Reshape(-1)(tensor.Length - 1)
    End Function

    Private Function Filled(Of T As Structure)(tensor As DLTensor(Of T), value As T) As DLTensor(Of T)
        tensor.Fill(value)
        Return tensor
    End Function

    Private Sub Check(Of T)(expected As T, actual As T)
        If Not expected.Equals(actual) Then Throw New Exception($"check {s_passed + 1} gave {actual}, not {expected}")
        s_passed += 1
    End Sub
End Module
