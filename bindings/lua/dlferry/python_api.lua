-- CPython's C API, and the one way into it.
--
-- All work is done inside `api.locked`, which holds the GIL. Each new reference is given to `api.own`,
-- and is released when that call ends, however it ends.

local ffi = require("ffi")
local native = require("dlferry.native")

local C = native.C

local api = {}

--- As Python.h has them.
api.DECLARATIONS = [[
int Py_IsInitialized(void);
int Py_FinalizeEx(void);
PyGILState_STATE PyGILState_Ensure(void);
void PyGILState_Release(PyGILState_STATE);
void Py_IncRef(PyObject *);
void Py_DecRef(PyObject *);
PyObject *PyErr_Occurred(void);
void PyErr_Clear(void);
void PyErr_Fetch(PyObject **, PyObject **, PyObject **);
void PyErr_NormalizeException(PyObject **, PyObject **, PyObject **);
PyObject *Py_CompileString(const char *, const char *, int);
PyObject *PyEval_EvalCode(PyObject *, PyObject *, PyObject *);
PyObject *PyEval_GetBuiltins(void);
PyObject *PyObject_Vectorcall(PyObject *, PyObject *const *, size_t, PyObject *);
PyObject *PyObject_Type(PyObject *);
PyObject *PyObject_GetAttrString(PyObject *, const char *);
PyObject *PyObject_RichCompare(PyObject *, PyObject *, int);
PyObject *PyObject_GetIter(PyObject *);
PyObject *PyIter_Next(PyObject *);
PyObject *PyLong_FromLongLong(long long);
PyObject *PyLong_FromUnsignedLongLong(unsigned long long);
long long PyLong_AsLongLongAndOverflow(PyObject *, int *);
unsigned long long PyLong_AsUnsignedLongLong(PyObject *);
PyObject *PyFloat_FromDouble(double);
double PyFloat_AsDouble(PyObject *);
PyObject *PyComplex_FromDoubles(double, double);
PyObject *PyUnicode_DecodeUTF8(const char *, Py_ssize_t, const char *);
PyObject *PyUnicode_AsEncodedString(PyObject *, const char *, const char *);
char *PyBytes_AsString(PyObject *);
Py_ssize_t PyBytes_Size(PyObject *);
PyObject *PyTuple_GetItem(PyObject *, Py_ssize_t);
PyObject *PyList_New(Py_ssize_t);
int PyList_Append(PyObject *, PyObject *);
PyObject *PyDict_New(void);
PyObject *PyDict_Items(PyObject *);
int PyDict_SetItem(PyObject *, PyObject *, PyObject *);
int PyDict_SetItemString(PyObject *, const char *, PyObject *);
void *PyCapsule_GetPointer(PyObject *, const char *);
]]

local C_TYPES = { PyObject = "void", Py_ssize_t = "ptrdiff_t", PyGILState_STATE = "int" }
local FILE_INPUT, EVAL_INPUT = 257, 258

local started = ffi.new("bool[1]")
native.check(C.dlf_python_start(started))

--- Whether this state started Python.
api.started = started[0]

--- Each part that runs Python's code starts with this. A Python that was there first may call back into this
--- state, as it does under lupa, and compiled code would not survive that.
function api.compile_only_if_safe()
  if not api.started then
    jit.off(debug.getinfo(2, "f").func, true)
  end
end
api.compile_only_if_safe()

local function symbol(name)
  local out = ffi.new("void *[1]")
  native.check(C.dlf_python_symbol(name, out))
  return out[0]
end

--- The functions.
local P = {}
api.P = P
for result, name, parameters in api.DECLARATIONS:gmatch("([^\n]-)([%w_]+)(%b());") do
  P[name] = ffi.cast((result .. "(*)" .. parameters):gsub("[%w_]+", C_TYPES), symbol(name))
end

api.None, api.True, api.False = symbol("_Py_NoneStruct"), symbol("_Py_TrueStruct"), symbol("_Py_FalseStruct")

local vector, address = ffi.typeof("void *[?]"), ffi.typeof("uintptr_t")
api.vector = vector

--- A pointer as a key.
function api.address(pointer)
  return tonumber(ffi.cast(address, pointer))
end

local owned, count = {}, 0
local glue, describe

--- The contents of a `bytes`.
function api.bytes(object)
  return ffi.string(P.PyBytes_AsString(object), P.PyBytes_Size(object))
end

--- Raises the exception that is pending, as a Lua error.
function api.raise()
  local parts = vector(3)
  P.PyErr_Fetch(parts, parts + 1, parts + 2)
  P.PyErr_NormalizeException(parts, parts + 1, parts + 2)
  for at = 0, 2 do
    count = count + 1
    owned[count] = parts[at]
  end
  local text = describe and P.PyObject_Vectorcall(describe, parts + 1, parts[2] == nil and 1 or 2, nil)
  native.fail("%s", text ~= nil and api.bytes(api.own(text)) or "Python raised an exception that it cannot describe")
end

--- Takes what a function returned: a new reference, or NULL for an exception.
function api.own(object)
  if object == nil then
    api.raise()
  end
  count = count + 1
  owned[count] = object
  return object
end

--- The same for a function that returns 0 for success.
function api.check(status)
  if status ~= 0 then
    api.raise()
  end
end

-- These run none of Python's code, and the parts that are always compiled use them.
jit.on(api.address)
jit.on(api.own)
jit.on(api.check)

--- Calls an object with others.
function api.call(callable, ...)
  local length = select("#", ...)
  return api.own(P.PyObject_Vectorcall(callable, vector(length, ...), length, nil))
end

local function unlock(kept, state, ok, ...)
  if not ok then
    P.PyErr_Clear()
  end
  while count > kept do
    local object = owned[count]
    owned[count], count = nil, count - 1
    P.Py_DecRef(object)
  end
  P.PyGILState_Release(state)
  if not ok then
    error(..., 0)
  end
  return ...
end

-- lupa empties the stack of the state that it calls back into, and a call through the FFI still needs its own.
-- So where Python may call back, the work is done on a coroutine.
local idle = {}

local function serve(...)
  return serve(coroutine.yield(pcall(...)))
end

local function rest(worker, ...)
  idle[#idle + 1] = worker
  return ...
end

local protected = api.started and pcall or function(...)
  local worker = table.remove(idle) or coroutine.wrap(serve)
  return rest(worker, worker(...))
end

--- Calls `work` with the GIL.
function api.locked(work, ...)
  if P.Py_IsInitialized() == 0 then
    native.fail("Python has been shut down")
  end
  -- Python has a buffer of its own, and what it prints must come after what Lua has.
  io.stdout:flush()
  return unlock(count, P.PyGILState_Ensure(), protected(work, ...))
end

--- Drops a reference, with or without the GIL. It is a finalizer's, so it leaves an exception alone.
function api.release(object)
  if P.Py_IsInitialized() ~= 0 then
    local state = P.PyGILState_Ensure()
    P.Py_DecRef(object)
    P.PyGILState_Release(state)
  end
end

local kept = {}

--- Keeps an object for as long as this state lives.
function api.keep(object)
  P.Py_IncRef(object)
  kept[#kept + 1] = object
  return object
end

--- A userdata is finalized after a closing state's cdata, which are its references and tensors.
api.closer = newproxy(true)
getmetatable(api.closer).__gc = function()
  for _, object in ipairs(kept) do
    api.release(object)
  end
end

local function run(source, path, kind)
  return api.own(P.PyEval_EvalCode(api.own(P.Py_CompileString(source, path, kind)), glue, glue))
end

--- The value of an expression in python_glue.py, which is kept.
function api.find(expression)
  return api.locked(function()
    return api.keep(run(expression, "<glue>", EVAL_INPUT))
  end)
end

api.locked(function()
  local path = debug.getinfo(1, "S").source:match("^@?(.*)api%.lua$") .. "glue.py"
  local file = assert(io.open(path, "rb"))
  local source = file:read("*a")
  file:close()
  glue = api.keep(api.own(P.PyDict_New()))
  api.check(P.PyDict_SetItemString(glue, "__builtins__", P.PyEval_GetBuiltins()))
  run(source, path, FILE_INPUT)
end)
describe = api.find("describe")

return api
