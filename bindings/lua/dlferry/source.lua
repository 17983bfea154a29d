-- What every way of opening a file shares: its options, and bytes in memory as a source.

local args = require("dlferry.args")
local create = require("dlferry.create")
local lifetime = require("dlferry.lifetime")
local native = require("dlferry.native")
local tensor = require("dlferry.tensor")

local C = native.C

local source = {}

source.MODES = { read = C.DLF_MAP_READ, private = C.DLF_MAP_PRIVATE, shared = C.DLF_MAP_SHARED }

local OPTIONS = {
  mode = true,
  copy = C.DLF_FILE_COPY,
  unaligned = C.DLF_FILE_UNALIGNED,
  verify = C.DLF_FILE_VERIFY,
  whole_rows = C.DLF_FILE_WHOLE_ROWS,
}

--- The mode, with its flags, that the options of `open` ask for.
function source.mode(given)
  local options, flags = args.options(given, OPTIONS)
  local mode = args.choice(options.mode or "read", source.MODES, "mode")
  return mode + flags + (options.copy == false and C.DLF_FILE_NO_COPY or 0)
end

--- Opens a path with `open(path, mode, box)`, as an object of `class`.
function source.open_path(class, open, path, mode)
  lifetime.charge(tensor.MAPPING_CHARGE)
  local box = class.box()
  return class.adopt(box, open(args.text(path, "path"), mode, box))
end

--- The same for a string or a uint8 tensor, which the object then keeps alive.
function source.open_bytes(class, open, bytes, mode)
  if type(bytes) ~= "string" and not tensor.is(bytes) then
    args.refuse(bytes, "bytes", "a string or a uint8 tensor")
  end
  local t = tensor.is(bytes) and bytes:share() or create.wrap(bytes, { #bytes }, "uint8")
  local box = class.box()
  local object = class.adopt(box, open(tensor.handle(t), mode, box))
  t:free()
  return object
end

return source
