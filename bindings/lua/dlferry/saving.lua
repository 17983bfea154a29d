-- The options that every way of writing a file shares.

local ffi = require("ffi")
local args = require("dlferry.args")
local bundle = require("dlferry.bundle")
local json = require("dlferry.json")
local native = require("dlferry.native")

local C = native.C

local saving = {}

--- For `args.options`: those that decide a file's bytes, and those with the ones that put it on a disk.
--- A 0 stands for a boolean.
saving.CONTENT = { format = true, metadata = true, dtype = true, compress = 0, cast_all = 0 }
saving.FILE = args.extended(saving.CONTENT, { shard_bytes = true, sync = 0, overwrite = 0 })

local function size(value, name)
  if type(value) ~= "string" then
    return args.count(value, name)
  end
  local out = ffi.new("uint64_t[1]")
  native.check(C.dlf_parse_size(args.text(value, name), out))
  return out[0]
end

--- A `dlf_save_options` from a table that `args.options` has checked, and a table of what it points to.
--- With neither `options.format` nor `default_format`, the library goes by the path.
function saving.options(options, default_format)
  local kept = {
    format = args.optional_text(options.format or default_format, "format"),
    metadata = options.metadata ~= nil and json.encode(options.metadata, "metadata") or nil,
    opened = options.keep_metadata,
  }
  local result = ffi.new("dlf_save_options")
  result.struct_size, result.format, result.metadata = ffi.sizeof(result), kept.format, kept.metadata
  result.flags = (options.compress and C.DLF_SAVE_COMPRESS or 0)
    + (options.cast_all and C.DLF_SAVE_CAST_ALL or 0)
    + (options.sync == false and C.DLF_SAVE_NO_SYNC or 0)
    + (options.overwrite == false and C.DLF_SAVE_NO_OVERWRITE or 0)
  result.shard_bytes = size(options.shard_bytes or 0, "shard_bytes")
  result.dtype = options.dtype and args.dtype(options.dtype) or 0
  result.keep_metadata = kept.opened and bundle.handle(kept.opened, "keep_metadata") or nil
  return result, kept
end

return saving
