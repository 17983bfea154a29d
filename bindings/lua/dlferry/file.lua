-- Files as tensors: mapping raw data, and opening the formats that the library knows.

local args = require("dlferry.args")
local bundle = require("dlferry.bundle")
local json = require("dlferry.json")
local lifetime = require("dlferry.lifetime")
local native = require("dlferry.native")
local tensor = require("dlferry.tensor")

local C = native.C

local file = { null = json.null }

local OPEN_MODES = { read = C.DLF_MAP_READ, private = C.DLF_MAP_PRIVATE, shared = C.DLF_MAP_SHARED }
local MAP_MODES = { create = C.DLF_MAP_CREATE }
for name, mode in pairs(OPEN_MODES) do
  MAP_MODES[name] = mode
end

-- An open file weighs on the collector as this much memory would: mappings are limited in number.
local FILE_CHARGE = 2 ^ 16

--- Maps a headerless row-major file. One extent may be -1, for the rest of the file.
function file.map(path, shape, dtype, options)
  options = args.options(options, { mode = true, offset = true })
  local mode = args.choice(options.mode or "read", MAP_MODES, "mode")
  local offset = args.count(options.offset or 0, "offset")
  local ndim, extents = args.integers(shape, "shape")
  path, dtype = args.text(path, "path"), args.dtype(dtype)
  lifetime.charge(FILE_CHARGE)
  local box = tensor.box()
  return tensor.adopt_storage(box, C.dlf_map(path, mode, offset, dtype, ndim, extents, box))
end

--- Makes writes to a shared mapping durable, and returns the tensor.
function tensor.methods:flush()
  native.check(C.dlf_flush(tensor.handle(self)), self)
  return self
end

-- The mode, with its flags, that the options of `open` ask for.
local function open_mode(given)
  -- `copy` is a boolean that sets no flag when it is true.
  local options = args.options(given, { mode = true, copy = 0 })
  local mode = args.choice(options.mode or "read", OPEN_MODES, "mode")
  return options.copy == false and mode + C.DLF_FILE_NO_COPY or mode
end

--- Opens a file of tensors as a bundle, reading only its headers.
function file.open(path, options)
  lifetime.charge(FILE_CHARGE)
  local box = bundle.box()
  return bundle.adopt(box, C.dlf_file_open(args.text(path, "path"), open_mode(options), box))
end

return file
