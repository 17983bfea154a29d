// From the library's array of nodes to dictionaries, lists and tuples.

using System.Collections;
using System.Collections.ObjectModel;
using System.Runtime.CompilerServices;
using System.Text;
using DLFerry.Interop;

namespace DLFerry;

/// <summary>What <see cref="TensorBundle.Unpack"/> gives. Disposing it disposes its tensors, so <c>Share()</c> one to keep it.</summary>
/// <remarks>
/// A tree to put, save or send is made of dictionaries, lists, arrays and tuples, whose leaves are tensors,
/// strings, integers, floats, booleans and null.
/// </remarks>
public sealed unsafe class TensorTree : IDisposable
{
    private readonly List<DLTensor> _tensors = [];

    internal TensorTree(dlf_tree_node* nodes)
    {
        try
        {
            Root = Read(ref nodes);
        }
        catch
        {
            Dispose();
            throw;
        }
    }

    /// <summary>
    /// The whole tree. A node is a <c>Dictionary&lt;string, object?&gt;</c>, a <c>List&lt;object?&gt;</c>, an
    /// <see cref="ITuple"/>, a <see cref="DLTensor"/>, a <c>string</c>, a <c>long</c> (above its range a <c>ulong</c>), a
    /// <c>double</c>, a <c>bool</c> or null. A dictionary with a key that is no string is a
    /// <c>Dictionary&lt;object, object?&gt;</c>, in which <see cref="DBNull.Value"/> stands for a null key.
    /// </summary>
    public object? Root { get; }

    internal IEnumerable<DLTensor> Tensors => _tensors;

    /// <summary>The node that these keys and indices lead to, as in <c>tree.Get&lt;long&gt;("pair", 1)</c>.</summary>
    /// <exception cref="KeyNotFoundException">There is none.</exception>
    /// <exception cref="InvalidCastException">It is not a <typeparamref name="T"/>.</exception>
    public T Get<T>(params object[] path)
    {
        ThrowIfNull(path);
        object? node = Root;
        for (int depth = 0; depth < path.Length; depth++)
        {
            node = (node, path[depth] is int small ? (long)small : path[depth] ?? DBNull.Value) switch
            {
                (IDictionary dictionary, object key) when dictionary.Contains(key) => dictionary[key],
                (IList list, long index) when index >= 0 && index < list.Count => list[(int)index],
                _ => throw new KeyNotFoundException($"the tree has nothing at \"{string.Join(".", path.Take(depth + 1))}\""),
            };
        }
        return node is T || (node is null && default(T) is null)
            ? (T)node!
            : throw new InvalidCastException($"\"{string.Join(".", path)}\" is {node?.GetType().ToString() ?? "null"}, not {typeof(T)}");
    }

    /// <summary>Disposes every tensor that was unpacked. The other nodes stay as they are.</summary>
    public void Dispose() => _tensors.ForEach(tensor => tensor.Dispose());

    private static Dictionary<TKey, object?> Paired<TKey>(List<object?> items) where TKey : notnull
    {
        var dictionary = new Dictionary<TKey, object?>(items.Count / 2);
        for (int index = 0; index < items.Count; index += 2)
        {
            dictionary[(TKey)(items[index] ?? DBNull.Value)] = items[index + 1];
        }
        return dictionary;
    }

    private object? Read(ref dlf_tree_node* next)
    {
        dlf_tree_node* node = next++;
        switch (node->kind)
        {
            case Native.DLF_TREE_NULL:
                return null;
            case Native.DLF_TREE_BOOL:
                return node->integer != 0;
            case Native.DLF_TREE_INT:
                return node->integer;
            case Native.DLF_TREE_UINT:
                return (ulong)node->integer;
            case Native.DLF_TREE_FLOAT:
                return node->number;
            case Native.DLF_TREE_STRING:
                return Encoding.UTF8.GetString(node->text, checked((int)node->size));
            case Native.DLF_TREE_TENSOR:
                DLManagedTensorVersioned* made;
                Native.Check(Native.dlf_share(node->tensor, &made));
                _tensors.Add(DLTensor.Adopt(made));
                return _tensors[^1];
            case Native.DLF_TREE_LIST:
                return ReadAll(ref next, node->size);
            case Native.DLF_TREE_TUPLE:
                return new TreeTuple(ReadAll(ref next, node->size));
            case Native.DLF_TREE_DICT:
                List<object?> items = ReadAll(ref next, 2 * node->size);
                return items.Where((_, index) => index % 2 == 0).All(key => key is string) ? Paired<string>(items) : Paired<object>(items);
            default:
                throw new NotSupportedException($"the tree has a node of kind {node->kind}, which this assembly does not know");
        }
    }

    private List<object?> ReadAll(ref dlf_tree_node* next, nuint count)
    {
        var items = new List<object?>(checked((int)count));
        while (items.Count < (int)count)
        {
            items.Add(Read(ref next));
        }
        return items;
    }

    /// <summary>A tuple of any length. No generic type is made at run time, which IL2CPP could not do.</summary>
    private sealed class TreeTuple(List<object?> items) : ReadOnlyCollection<object?>(items), ITuple
    {
        public int Length => Count;
    }
}
