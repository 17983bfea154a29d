# `make` needs only Rust and a C linker. The other targets install their tools into $(TOOLS).
# Each part of the project adds its rules in mk/, and hangs them on the targets below.

PROFILE ?= release
TOOLS ?= $(CURDIR)/.tools
CARGO ?= cargo

OUT := $(CURDIR)/target/$(if $(filter dev,$(PROFILE)),debug,$(PROFILE))
BUILD := $(CURDIR)/target/build/$(PROFILE)
PYTHON := $(TOOLS)/python/bin/python
WARNINGS := -Wall -Wextra -Werror

# $(call tools,dotnet lua) is the prerequisite that installs those lists from tools/envs.
tools = $(foreach set,$(1),$(TOOLS)/$(set)/.installed)

.DELETE_ON_ERROR:
.NOTPARALLEL:
.PHONY: all lib test lint bench soak generate clean

all: lib

lib:
	$(CARGO) build --profile $(PROFILE) $(CARGO_FLAGS)

generate:
	$(CARGO) run --quiet --package dlferry-generate

clean:
	rm -rf target

.PRECIOUS: $(TOOLS)/%/.installed
$(TOOLS)/%/.installed: tools/envs/%.txt
	python3 tools/install.py $* "$(TOOLS)/$*"

include $(sort $(wildcard mk/*.mk))
