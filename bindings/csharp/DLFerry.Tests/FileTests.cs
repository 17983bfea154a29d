using System.IO.Compression;
using static DLFerry.Tests.Fixtures;

namespace DLFerry.Tests;

internal static class FileTests
{
    private static int[] Values(TensorBundle file, string name)
    {
        using var t = file.Get(name).As<int>();
        return t.ToArray();
    }

    [Test]
    public static void SeveralMembersOfAnyStridesComeBackFromEachFormat()
    {
        using var folder = new TempFolder();
        using DLTensor<int> source = Counting(2, 3), turned = source.Transpose(), backwards = source.Slice(1, step: -2);
        using var floats = DLTensor.Wrap([0.5]);
        Dictionary<string, DLTensor> members = new() { ["turned"] = turned, ["größe"] = backwards, ["floats"] = floats };
        var options = new SaveOptions { Metadata = """{"note": "é"}""" };
        foreach (FileFormat format in new[] { FileFormat.Npz, FileFormat.Safetensors, FileFormat.T7 })
        {
            string path = folder[$"model.{format}"];
            TensorBundle.Save(path, members, options);
            using DLTensor<byte> bytes = TensorBundle.SaveBytes(format, members, options);
            Assert.Sequence<byte>(File.ReadAllBytes(path), bytes.ToArray());
            foreach (TensorBundle file in new[] { TensorBundle.Open(path, copy: CopyMode.Never), TensorBundle.OpenBytes(bytes, copy: CopyMode.Never) })
            {
                Assert.Sequence<string>(["floats", "größe", "turned"], file.Names.Sorted());
                Assert.Sequence<int>([0, 3, 1, 4, 2, 5, 2, 0, 5, 3], [.. Values(file, "turned"), .. Values(file, "größe")]);
                Assert.Equal(("float64 [1]", "é", null), (file.Describe("floats").ToString(), Json.Parse(file.Metadata)["note"]!.Text, file.Stored));
                Assert.Throws<KeyNotFoundException>(() => file.Get("absent"), "absent");
                file.Dispose();
            }
        }
    }

    [Test]
    public static void AFileListsWhatWasSkippedAndIsVerifiedOnRequest()
    {
        using var folder = new TempFolder();
        using var source = Counting(100);
        source.Save(folder["x.npz"]);
        byte[] content = [.. File.ReadAllBytes(folder["x.npz"]), 7, 8];
        using (var file = TensorBundle.OpenBytesVerified(content))
        using (DLTensor<byte> rest = file.GetSkippedBytes(0))
        {
            Assert.Equal(("(trailing bytes)", "they follow the zip archive"), (file.Skipped.Single().Name, file.Skipped[0].Cause));
            Assert.Sequence<byte>([7, 8], rest.ToArray());
            Assert.Throws<ArgumentOutOfRangeException>(() => file.GetSkippedBytes(1));
        }
        content[300] ^= 1;
        File.WriteAllBytes(folder["x.npz"], content);
        TensorBundle.Open(folder["x.npz"], default).Dispose();
        Assert.Throws<InvalidDataException>(() => TensorBundle.OpenVerified(folder["x.npz"]), "CRC-32");
        Assert.Throws<InvalidDataException>(() => TensorBundle.OpenBytesVerified(content), "CRC-32");
    }

    [Test]
    public static void OneTensorIsSavedOverTheFileThatItViews()
    {
        using var folder = new TempFolder();
        using var source = Counting(4);
        source.Save(folder["t.data"], new() { Format = FileFormat.Npy, Sync = false });
        using var view = DLTensor.Load(folder["t.data"]).As<int>();
        using var backwards = view.Slice(0, step: -1);
        backwards.Save(folder["t.data"], new() { Format = FileFormat.Npy });
        using var saved = DLTensor.Load(folder["t.data"]).As<int>();
        Assert.Sequence<int>([0, 1, 2, 3, 3, 2, 1, 0], [.. view.ToArray(), .. saved.ToArray()]);
    }

    [Test]
    public static void ACompressedArchiveIsAZipFileWhoseMembersNeedACopy()
    {
        using var zeros = DLTensor.Zeros<int>(100_000);
        using var bytes = TensorBundle.SaveBytes(FileFormat.Npz, [new("zeros", zeros)], new() { Compress = true });
        using var zip = new ZipArchive(new MemoryStream(bytes.ToArray()));
        Assert.True(zip.Entries is [{ Name: "zeros.npy", Length: > 400_000, CompressedLength: < 10_000 }]);
        using TensorBundle file = TensorBundle.OpenBytes(bytes), strict = TensorBundle.OpenBytes(bytes, copy: CopyMode.Never);
        Assert.Sequence<int>(new int[100_000], Values(file, "zeros"));
        Assert.Fails(Status.NeedsCopy, () => strict.Get("zeros"), "zeros");
    }

    [Test]
    public static void AMemberThatIsNotAlignedIsAViewOnRequest()
    {
        using var t = Counting(3);
        byte[] shifted = [0, .. t.SaveBytes().ToArray()];
        using var strict = TensorBundle.OpenBytes(shifted.AsMemory(1), CopyMode.Never);
        Assert.Fails(Status.NeedsCopy, () => strict.Get(""), "not aligned");
        using var lenient = TensorBundle.OpenBytes(shifted.AsMemory(1), CopyMode.Never, unaligned: true);
        Assert.Sequence<int>([0, 1, 2], Values(lenient, ""));
    }

    [Test]
    public static void AShardedCheckpointOpensByItsFolderAndConverts()
    {
        using var folder = new TempFolder();
        using var t = Counting(100);
        TensorBundle.Save(folder["model.safetensors"], [new("a", t), new("b", t), new("c", t)], new() { ShardBytes = 800 });
        Assert.Equal(2, Directory.GetFiles(folder[""], "*.safetensors").Length);
        using var checkpoint = TensorBundle.Open(folder[""]);
        TensorBundle.Save(folder["all.npz"], checkpoint.GetAll());
        using var converted = TensorBundle.Open(folder["all.npz"]);
        Assert.Equal(("a b c", 99), (string.Join(" ", converted.Names), Values(converted, "c")[99]));
        Assert.Throws<ArgumentException>(() => DLTensor.Load(folder["all.npz"]), "3 tensors");
    }

    [Test]
    public static void ASaveCastsKeepsMetadataAndTakesSizes()
    {
        using var folder = new TempFolder();
        using DLTensor weights = DLTensor.Zeros<double>(500), ids = Counting(500);
        Dictionary<string, DLTensor> members = new() { ["weights"] = weights, ["ids"] = ids };
        var options = new SaveOptions { DType = DType.Float32, Metadata = """{"a": "1", "b": "1"}""", ShardBytes = TensorFile.ParseSize("2kB") };
        TensorBundle.Save(folder["old.safetensors"], members, options);
        using var old = TensorBundle.Open(folder["old.safetensors"]);
        Assert.Equal((2, DType.Float32, DType.Int32), (Directory.GetFiles(folder[""], "*.safetensors").Length, old.Describe("weights").DType, old.Describe("ids").DType));

        options = new() { DType = DType.Float32, CastAll = true, KeepMetadata = old, Metadata = """{"b": "2"}""" };
        using var bytes = TensorBundle.SaveTreeBytes(FileFormat.Safetensors, members, options);
        using var file = TensorBundle.OpenBytes(bytes);
        Assert.Equal((DType.Float32, "1", "2"), (file.Describe("ids").DType, Json.Parse(file.Metadata)["a"]!.Text, Json.Parse(file.Metadata)["b"]!.Text));
        old.Dispose();
        Assert.Throws<ObjectDisposedException>(() => ids.Save(folder["new.npz"], options));
        Assert.Throws<ArgumentException>(() => TensorFile.ParseSize("lots"), "lots");
    }

    [Test]
    public static void TheRawFormatIsTheElementsAlone()
    {
        using DLTensor<int> source = Counting(2, 2), turned = source.Transpose();
        using var bytes = turned.SaveBytes(FileFormat.Raw, new() { DType = DType.UInt8 });
        Assert.Sequence<byte>([0, 2, 1, 3], bytes.ToArray());
    }

    [Test]
    public static void MembersViewBytesAndKeepThemAliveUnlessTheyAreCopies()
    {
        using var source = Counting(3);
        using var saved = source.SaveBytes();
        byte[] content = saved.ToArray();
        var releases = new Counter();
        DLTensor<int> view, copy;
        using (var bytes = DLTensor.Wrap(content, [content.Length], release: releases.Add))
        using (TensorBundle shared = TensorBundle.OpenBytes(bytes, MapMode.Shared), copied = TensorBundle.OpenBytes(bytes, copy: CopyMode.Always))
        {
            (view, copy) = (shared.Get("").As<int>(), copied.Get("").As<int>());
        }
        (view[2], copy[1]) = (7, 8);
        using (var managed = TensorBundle.OpenBytes(content))
        {
            Assert.Sequence<int>([0, 1, 7], Values(managed, ""));
        }
        Assert.Equal(0, releases.Count);
        view.Dispose();
        Assert.Equal((1, 2), (releases.Count, copy[2]));
        copy.Dispose();
    }

    [Test]
    public static void ARefusedSaveLeavesTheOldFileAndHoldsNothing()
    {
        using var folder = new TempFolder();
        string path = folder["old.npz"];
        File.WriteAllText(path, "old");
        var releases = new Counter();
        var t = DLTensor.Wrap(new int[1], [1], release: releases.Add);
        using DLTensor brain = DLTensor.Zeros<BFloat16>(1), gone = Counting(1);
        gone.Dispose();
        Assert.Throws<IOException>(() => TensorBundle.Save(path, [new("t", t)], new() { Overwrite = false }), "old.npz");
        Assert.Throws<NotSupportedException>(() => TensorBundle.Save(path, [new("t", t), new("b", brain)]), "bfloat16");
        Assert.Throws<ArgumentException>(() => TensorBundle.Save(path, [new("twice", t), new("twice", t)]), "twice");
        Assert.Throws<ArgumentException>(() => TensorBundle.Save(path, [new("a\0", t)]), "NUL");
        Assert.Throws<ObjectDisposedException>(() => TensorBundle.Save(path, [new("t", t), new("gone", gone)]));
        Assert.Throws<ArgumentException>(() => t.Save(path, new() { Metadata = "[1]" }), "metadata");
        Assert.Throws<ArgumentException>(() => t.Save(path, new() { Format = (FileFormat)9 }), "FileFormat");
        Assert.Throws<ArgumentOutOfRangeException>(() => t.Save(path, new() { ShardBytes = -1 }), "ShardBytes");
        Assert.Throws<ArgumentException>(() => t.Save(folder["t.txt"]), "t.txt");
        Assert.Throws<FileNotFoundException>(() => t.Save(folder["absent/t.npy"]), "absent");
        Assert.Throws<InvalidDataException>(() => TensorBundle.OpenBytes(ReadOnlyMemory<byte>.Empty), "empty");
        t.Dispose();
        Assert.Equal(("old", path, 1), (File.ReadAllText(path), Directory.GetFileSystemEntries(folder[""]).Single(), releases.Count));
    }
}
