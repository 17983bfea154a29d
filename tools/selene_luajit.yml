# What LuaJIT adds to Lua 5.1, for selene, whose parser knows neither `goto` nor `1LL`.
---
base: lua51
globals:
  jit:
    any: true
  collectgarbage:
    args:
      - type: [collect, count, isrunning, restart, setpause, setstepmul, step, stop]
        required: false
      - type: number
        required: false
  os.exit:
    args:
      - type: any
        required: false
      - type: bool
        required: false
  package.searchpath:
    args:
      - type: string
      - type: string
  assert:
    args:
      - type: any
      - type: "..."
        required: false
  io.stdout:
    any: true
  io.stderr:
    any: true
