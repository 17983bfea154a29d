-- CPython's C API, and the one way into it.
--
-- All work is done inside `api.locked`, which holds the GIL. Each new reference is given to `api.own`,
-- and is released when that call ends, however it ends.

local ffi = require("ffi")
local lifetime = require("dlferry.lifetime")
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
local LOCKED, UNLOCKED = 0, 1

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

local function release_owned(kept)
  while count > kept do
    local object = owned[count]
    owned[count], count = nil, count - 1
    P.Py_DecRef(object)
  end
end

-- A `call` has the number of objects that are `kept` for outer ones, and the GIL's `state` while it holds that.
local function unlock(call, ...)
  release_owned(call.kept)
  local state = call.state
  call.state = nil
  P.PyGILState_Release(state)
  return ...
end

local function attempt(call, work, ...)
  call.state = P.PyGILState_Ensure()
  return unlock(call, work(...))
end

-- Ctrl-C is an error at any instruction, even between taking the GIL and noting that. So the GIL itself is asked.
local function recover(call)
  local state = P.PyGILState_Ensure()
  P.PyErr_Clear()
  release_owned(call.kept)
  P.PyGILState_Release(state)
  if state == LOCKED and (call.state or api.started) then
    P.PyGILState_Release(call.state or UNLOCKED)
  end
end

local function conclude(call, ok, ...)
  if not ok then
    recover(call)
  end
  -- A Torch7 tensor that Python has let go of may grow again.
  lifetime.drain()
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
  local call = { kept = count, state = nil }
  return conclude(call, protected(attempt, call, work, ...))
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

--- It runs after the finalizers of a closing state's references and tensors.
api.closer = lifetime.on_collection(function()
  for _, object in ipairs(kept) do
    api.release(object)
  end
end)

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

-- Most objects hide how much memory they hold, and a view holds none. But filling memory takes time. At this rate
-- a large heap spends about a seventh of that time in its collector, and a small one hardly any.
local BYTES_A_SECOND, SHORTEST, LONGEST = 2 ^ 28, 1 / 32, 1 / 8
local clock, charged_at = api.find("importlib.import_module('time').monotonic"), 0

local function now()
  return P.PyFloat_AsDouble(api.call(clock))
end

--- Advances the collector, now that one more of Python's objects waits on it.
function api.charge()
  local elapsed = now() - charged_at
  if elapsed >= SHORTEST then
    lifetime.charge(math.min(elapsed, LONGEST) * BYTES_A_SECOND)
    -- The collector's own time must not count, or it would feed itself.
    charged_at = now()
  end
end

return api
