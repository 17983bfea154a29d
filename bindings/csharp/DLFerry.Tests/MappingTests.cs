using System.Runtime.InteropServices;
using System.Text;
using System.Text.RegularExpressions;

namespace DLFerry.Tests;

internal static class MappingTests
{
    [Test]
    public static void AMappedMatrixPrintsItsCorners()
    {
        using var folder = new TempFolder();
        using (var file = File.Create(folder["matrix"]))
        {
            file.Write(MemoryMarshal.AsBytes<double>([3.14, 0, 6.28]));
            file.Position = (1024 * 1024 - 3) * 8;
            file.Write(MemoryMarshal.AsBytes<double>([6.28, 0, 3.14]));
        }
        using var t = DLTensor.Map<double>(folder["matrix"], [1024, 1024]);
        const string Zeros = "⎢0 0 0 0 ... 0 0 0 0⎥";
        Assert.Sequence<string>(
            ["⎡3.14 0 6.28 0 ... 0 0 0 0⎤", Zeros, Zeros, Zeros, ".", ".", ".", Zeros, Zeros, Zeros, "⎣0 0 0 0 ... 0 6.28 0 3.14⎦"],
            Regex.Replace(t.ToString(), "(?<=[ ⎡⎢⎣]) +", "").Split('\n'));
        Assert.True(t.IsReadOnly && t.Origin == Origin.Mapped);
        Assert.Throws<InvalidOperationException>(() => t[0, 0] = 1, "read-only");
    }

    [Test]
    public static void AFiveGibibyteFileIsIndexedAndChunkedToItsFarEnd()
    {
        const long Size = 5L << 30;
        using var folder = new TempFolder();
        using (var file = File.Create(folder["sparse"]))
        {
            file.Position = Size - 3;
            file.Write([7, 8, 9]);
        }
        using var t = DLTensor.Map<byte>(folder["sparse"], [-1], MapMode.Private);
        using var rows = t.Reshape(5, -1);
        Assert.Equal((Size, 9, 0, 8), (t.Length, t[Size - 1], t[(Size - 1) & uint.MaxValue], rows[4, (1 << 30) - 2]));
        t[Size - 4] = 6;

        using var lease = t.Borrow();
        var chunks = lease.Chunks().ToList();
        Assert.Equal((3, Size), (chunks.Count, chunks.Sum(chunk => (long)chunk.Length)));
        Assert.Sequence<byte>([6, 7, 8, 9], chunks[^1].Span[^4..]);
        Assert.Sequence<byte>([8, 9], lease.Slice(Size - 2, 2).Span);
        Assert.Fails(Status.Limit, () => _ = lease.Span.Length, "Chunks");
        Assert.Fails(Status.Limit, () => t.ToArray(), "Chunks");
    }

    [Test]
    public static void OnlyASharedMappingChangesTheFile()
    {
        using var folder = new TempFolder();
        string path = folder["données 'v2'.bin"];
        using (var created = DLTensor.Map<byte>(path, [4], MapMode.Create))
        {
            created.Fill(1);
        }
        using var shared = DLTensor.Map<byte>(path, [-1], MapMode.Shared, byteOffset: 2);
        using var mine = DLTensor.Map<byte>(path, [4], MapMode.Private);
        (shared[0], mine[0]) = (2, 3);
        shared.Flush();
        // On Windows, a reader must allow for the writer.
        using var reader = new BinaryReader(File.Open(path, FileMode.Open, FileAccess.Read, FileShare.ReadWrite | FileShare.Delete));
        Assert.Sequence<byte>([1, 1, 2, 1], reader.ReadBytes(5));
    }

    [Test]
    public static void FileFailuresAreTheUsualExceptions()
    {
        using var folder = new TempFolder();
        File.WriteAllText(folder["short"], "not a tensor");
        var missing = Assert.Throws<FileNotFoundException>(() => TensorBundle.Open(folder["missing"]), "missing");
        Assert.Equal(folder["missing"], missing.FileName);
        Assert.Throws<InvalidDataException>(() => DLTensor.Load(folder["short"]), "short");
        Assert.Throws<ArgumentException>(() => DLTensor.Map<int>(folder["short"], [4]), "12");
        Assert.Throws<IOException>(() => DLTensor.Map<int>(folder["short"], [4], MapMode.Create), "short");
        Assert.Throws<ArgumentException>(() => DLTensor.Load(folder["short"] + "\0.npy"), "NUL");
        Assert.Throws<ArgumentException>(() => DLTensor.Load(folder["\uD800"]), "surrogate");
        Assert.Throws<ArgumentNullException>(() => DLTensor.Load((string)null!), "path");
    }

    [Test]
    public static void ABundleDescribesItsMembersAndTheyOutliveIt()
    {
        using var folder = new TempFolder();
        var bundle = TensorBundle.Open(Npy(folder, "<i2", [0, 0, 1, 0, 2, 0, 3, 0, 4, 0, 5, 0]));
        Assert.Equal((1, "", true, false), (bundle.Count, bundle.Names.Single(), bundle.Contains(""), bundle.Contains("x")));
        Assert.Equal(("int16 [3, 2]", "{}"), (bundle.Describe("").ToString(), bundle.Metadata));
        Assert.Sequence([1, 3], bundle.Describe("").Strides);
        Assert.Throws<KeyNotFoundException>(() => bundle.Get("weights"), "weights");
        using var t = bundle.Get("").As<short>();
        bundle.Dispose();
        bundle.Dispose();
        Assert.Equal((Origin.Mapped, 3), (t.Origin, t[0, 1]));
        Assert.Throws<ObjectDisposedException>(() => bundle.Get(""), "TensorBundle");
    }

    [Test]
    public static void AByteSwappedMemberIsCopiedOnlyIfThatIsAllowed()
    {
        using var folder = new TempFolder();
        string path = Npy(folder, ">i2", [0, 0, 0, 1, 0, 2, 0, 3, 0, 4, 0, 5]);
        using var t = DLTensor.Load(path).As<short>();
        Assert.Equal((Origin.Allocated, 3), (t.Origin, t[0, 1]));
        Assert.Fails(Status.NeedsCopy, () => DLTensor.Load(path, copy: CopyMode.Never));
    }

    private static string Npy(TempFolder folder, string dtype, byte[] data)
    {
        string header = $"{{'descr': '{dtype}', 'fortran_order': True, 'shape': (3, 2), }}".PadRight(117) + "\n";
        File.WriteAllBytes(folder["x.npy"], [0x93, .. "NUMPY"u8, 1, 0, 118, 0, .. Encoding.ASCII.GetBytes(header), .. data]);
        return folder["x.npy"];
    }
}
