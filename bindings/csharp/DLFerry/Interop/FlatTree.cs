// From dictionaries, lists and tuples to the array of nodes that the library takes.

using System.Collections;
using System.Globalization;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace DLFerry.Interop;

/// <summary>A tree as it was at one moment, with its tensors held open until this is disposed: <c>fixed (dlf_tree_node* nodes = tree)</c>.</summary>
internal sealed unsafe class FlatTree : IDisposable
{
    private readonly List<TensorHandle> _tensors = [];
    private readonly List<nint> _texts = [];

    // The containers around the node at hand, and the key or index that was followed in each.
    private readonly List<object> _parents = [];
    private readonly List<object?> _path = [];

    private dlf_tree_node[] _nodes = new dlf_tree_node[4];
    private int _count;

    internal FlatTree(object? tree)
    {
        try
        {
            Add(tree);
        }
        catch
        {
            Dispose();
            throw;
        }
    }

    internal nuint Count => (nuint)_count;

    /// <summary>About how many bytes a put of it copies.</summary>
    internal double Bytes { get; private set; }

    private string Here => _path.Count == 0
        ? "the tree"
        : $"\"{string.Join(".", _path.Select(step => Convert.ToString(step, CultureInfo.InvariantCulture)))}\"";

    public ref dlf_tree_node GetPinnableReference() => ref _nodes[0];

    public void Dispose()
    {
        _texts.ForEach(Marshal.FreeHGlobal);
        _texts.Clear();
        _tensors.ForEach(tensor => tensor.DangerousRelease());
        _tensors.Clear();
    }

    private static IEnumerable<(object? Key, object? Value)> Pairs(IDictionary dictionary)
    {
        foreach (DictionaryEntry entry in dictionary)
        {
            yield return (entry.Key, entry.Value);
        }
    }

    private static IEnumerable<(object? Key, object? Value)> Pairs<T>(IEnumerable<KeyValuePair<string, T>> pairs) =>
        pairs.Select(pair => ((object?)pair.Key, (object?)pair.Value));

    private static IEnumerable<(object? Key, object? Value)> Numbered(IEnumerable items) =>
        items.Cast<object?>().Select((item, index) => ((object?)index, item));

    private void Add(object? value)
    {
        switch (value)
        {
            case DLTensor { IsDisposed: true } disposed:
                throw disposed.Handle.UsedLate(Here);
            case DLTensor tensor:
                DLManagedTensorVersioned* held = tensor.Handle.Retain();
                _tensors.Add(tensor.Handle);
                Append(new() { kind = Native.DLF_TREE_TENSOR, tensor = held });
                Bytes += tensor.ByteLength;
                break;
            case TensorTree tree:
                Add(tree.Root);
                break;
            case IDictionary dictionary:
                AddAll(Native.DLF_TREE_DICT, value, Pairs(dictionary));
                break;
            case IEnumerable<KeyValuePair<string, object?>> pairs:
                AddAll(Native.DLF_TREE_DICT, value, Pairs(pairs));
                break;
            case IEnumerable<KeyValuePair<string, DLTensor>> members:
                AddAll(Native.DLF_TREE_DICT, value, Pairs(members));
                break;
            case ITuple tuple:
                AddAll(Native.DLF_TREE_TUPLE, value, Numbered(Enumerable.Range(0, tuple.Length).Select(index => tuple[index])));
                break;
            case Array { Rank: > 1 }:
                throw new ArgumentException($"{Here} is a {value.GetType()}; {nameof(DLTensor)}.{nameof(DLTensor.Wrap)} makes a tensor of it");
            case IList or IReadOnlyList<object?>:
                AddAll(Native.DLF_TREE_LIST, value, Numbered((IEnumerable)value));
                break;
            default:
                Append(Scalar(value) ?? throw new ArgumentException(
                    $"{Here} is a {value!.GetType()}; expected a tensor, string, integer, float, bool, null, dictionary, list or tuple"));
                break;
        }
    }

    private void AddAll(int kind, object container, IEnumerable<(object? Key, object? Value)> children)
    {
        if (_parents.Exists(parent => ReferenceEquals(parent, container)))
        {
            throw new ArgumentException($"{Here} contains itself; a tree has no cycles");
        }
        if (_parents.Count == Native.DLF_TREE_MAX_DEPTH)
        {
            throw DLFerryException.Create(Status.Limit, $"{Here} is nested deeper than {_parents.Count}, the limit");
        }
        int at = _count;
        Append(new() { kind = kind });
        _parents.Add(container);
        foreach ((object? key, object? value) in children)
        {
            if (kind == Native.DLF_TREE_DICT)
            {
                Append(Scalar(key) ?? throw new ArgumentException(
                    $"{Here} has a key that is a {key!.GetType()}; expected a string, integer, float or bool"));
            }
            _path.Add(key);
            Add(value);
            _path.RemoveAt(_path.Count - 1);
            _nodes[at].size++;
        }
        _parents.RemoveAt(_parents.Count - 1);
    }

    private dlf_tree_node? Scalar(object? value) => value switch
    {
        null or DBNull => new dlf_tree_node { kind = Native.DLF_TREE_NULL },
        bool flag => new dlf_tree_node { kind = Native.DLF_TREE_BOOL, integer = flag ? 1 : 0 },
        sbyte or byte or short or ushort or int or uint or long =>
            new dlf_tree_node { kind = Native.DLF_TREE_INT, integer = Convert.ToInt64(value, CultureInfo.InvariantCulture) },
        ulong bits => new dlf_tree_node { kind = Native.DLF_TREE_UINT, integer = (long)bits },
        float or double => new dlf_tree_node { kind = Native.DLF_TREE_FLOAT, number = Convert.ToDouble(value, CultureInfo.InvariantCulture) },
        string text => Text(text),
        _ => null,
    };

    private dlf_tree_node Text(string text)
    {
        byte[] bytes;
        try
        {
            bytes = Utf8.EncodeText(text);
        }
        catch (ArgumentException error)
        {
            throw new ArgumentException($"in {Here}, {error.Message}", error);
        }
        _texts.Add(Marshal.AllocHGlobal(bytes.Length));
        Marshal.Copy(bytes, 0, _texts[^1], bytes.Length);
        Bytes += bytes.Length;
        return new() { kind = Native.DLF_TREE_STRING, text = (byte*)_texts[^1], size = (nuint)(bytes.Length - 1) };
    }

    private void Append(dlf_tree_node node)
    {
        if (_count == _nodes.Length)
        {
            Array.Resize(ref _nodes, checked(2 * _count));
        }
        _nodes[_count++] = node;
        Bytes += sizeof(dlf_tree_node);
    }
}
