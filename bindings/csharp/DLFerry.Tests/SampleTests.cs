// The sample files, which NumPy, safetensors and Torch7 wrote, against their expected.json.

using System.Security.Cryptography;
using System.Text.Json.Nodes;

namespace DLFerry.Tests;

internal static class SampleTests
{
    [Test]
    public static void NumPyAndSafetensorsSamplesMatch() => CheckFolder("tests/data/files", CheckMembers);

    [Test]
    public static void Torch7SamplesMatch() => CheckFolder("tests/data/t7", (file, expected) =>
    {
        CheckMembers(file, expected["tensors"]!.AsObject());
        foreach (JsonNode? pair in expected["shared_storage"]!.AsArray().Concat(expected["same_object"]!.AsArray()))
        {
            using DLTensor first = file.Get((string)pair![0]!), second = file.Get((string)pair[1]!);
            Assert.True(first.SharesStorageWith(second), $"{pair[0]} shares with {pair[1]}");
        }
        var scalars = JsonNode.Parse(file.Metadata)!.AsObject().Where(entry => !entry.Key.EndsWith("__class__"));
        Assert.Sequence<string>(Lines(expected["scalars"]!.AsObject()), Lines(scalars));
    });

    private static string[] Lines(IEnumerable<KeyValuePair<string, JsonNode?>> scalars) =>
        [.. scalars.Select(entry => $"{entry.Key} = {(entry.Value!.AsValue().TryGetValue(out double number) ? number : entry.Value.ToJsonString())}").Order()];

    private static void CheckFolder(string folder, Action<TensorBundle, JsonObject> check)
    {
        JsonObject samples = JsonNode.Parse(File.ReadAllText($"{folder}/expected.json"))!.AsObject();
        Assert.True(samples.Count > 5);
        foreach (var (name, expected) in samples)
        {
            string path = $"{folder}/{name}";
            List<Func<TensorBundle>> ways =
            [
                () => TensorBundle.Open(path),
                () => TensorBundle.Open(path, MapMode.Private),
                () => TensorBundle.Open(path, copy: CopyMode.Always),
            ];
            if (!name.EndsWith(".json"))
            {
                byte[] shifted = [0, .. File.ReadAllBytes(path)];
                ways.Add(() => TensorBundle.OpenBytes(shifted.AsMemory(1)));
            }
            foreach (var open in ways)
            {
                try
                {
                    if (!IsRefused(expected!, open, path))
                    {
                        using TensorBundle file = open();
                        check(file, expected!.AsObject());
                    }
                }
                catch (Exception error)
                {
                    throw new AssertionException($"{path}, way {ways.IndexOf(open)}: {error}");
                }
            }
        }
    }

    private static void CheckMembers(TensorBundle file, JsonObject members)
    {
        Assert.Sequence<string>([.. members.Select(member => member.Key).Order()], [.. file.Names.Order()]);
        foreach (var (name, expected) in members)
        {
            if (IsRefused(expected!, () => file.Get(name)) && IsRefused(expected!, () => file.Describe(name)))
            {
                continue;
            }
            using DLTensor t = file.Get(name);
            Assert.Equal(((string?)expected!["dtype"], (string?)expected["sha256"]), (t.DType.ToString(), Sha256(t)), name);
            Assert.Sequence(Numbers(expected["shape"]!), t.Shape, name);
            if (expected["strides"] is JsonNode strides)
            {
                Assert.Sequence(Numbers(strides), t.Strides, name);
            }
            TensorInfo info = file.Describe(name);
            Assert.True(info.DType == t.DType && info.Shape.SequenceEqual(t.Shape) && info.Strides.SequenceEqual(t.Strides), name);
        }
    }

    /// <summary>Checks a refusal, if one is expected. Its cause must be in the message, and not only in the path.</summary>
    private static bool IsRefused(JsonNode expected, Func<object> action, string path = "\0")
    {
        if (expected["refuse"] is not JsonValue cause)
        {
            return false;
        }
        try
        {
            action();
        }
        catch (Exception error) when (DLFerryException.StatusOf(error) is Status.Format or Status.Unsupported or Status.Limit or Status.NotFound)
        {
            Assert.True(error.Message.Replace(path, "").Contains((string)cause!, StringComparison.OrdinalIgnoreCase), error.Message);
            return true;
        }
        throw new AssertionException($"no refusal for {cause}");
    }

    private static long[] Numbers(JsonNode list) => [.. list.AsArray().Select(number => (long)number!)];

    private static unsafe string Sha256(DLTensor t)
    {
        using DLTensor compact = t.Require(Need.Contiguous);
        return Convert.ToHexString(SHA256.HashData(new ReadOnlySpan<byte>((void*)compact.Address, (int)compact.ByteLength))).ToLowerInvariant();
    }
}
