# `make` needs only Rust and a C linker. The other targets install their tools into $(TOOLS).
# Each part of the project adds its rules in mk/, and hangs them on the targets below.

PROFILE ?= release
TOOLS ?= $(CURDIR)/.tools
CARGO ?= cargo
LIB_TARGET := target

VERSION := $(shell sed -n 's/^version = "\(.*\)"$$/\1/p' Cargo.toml)
PROFILE_FOLDER := $(if $(filter dev,$(PROFILE)),debug,$(PROFILE))
OUT := $(CURDIR)/target/$(PROFILE_FOLDER)
BUILD := $(CURDIR)/target/build/$(PROFILE)
PYTHON := $(TOOLS)/python/bin/python
WARNINGS := -Wall -Wextra -Werror
GENERATE := $(CARGO) run --quiet --package dlferry-generate --example generate

# $(call tools,dotnet lua) is the prerequisite that installs those lists from tools/envs.
tools = $(foreach set,$(1),$(TOOLS)/$(set)/.installed)

.DELETE_ON_ERROR:
.NOTPARALLEL:
.PHONY: all lib test lint bench soak generate clean

all: lib

# The rules look in $(OUT), whatever the user's Cargo settings say.
lib:
	CARGO_TARGET_DIR="$(LIB_TARGET)" CARGO_BUILD_BUILD_DIR="$(LIB_TARGET)" \
		$(CARGO) build --profile $(PROFILE) $(CARGO_FLAGS)

generate:
	$(GENERATE)

clean:
	rm -rf target dist LICENSE-THIRD-PARTY

ifeq ($(words $(CURDIR)),1)
.PRECIOUS: $(TOOLS)/%/.installed
$(TOOLS)/%/.installed: tools/envs/%.txt
	python3 tools/install.py $* "$(TOOLS)/$*"

include $(sort $(wildcard mk/*.mk))
else
# A rule cannot name a file whose path has a space.
include mk/install.mk
test lint bench soak demo dist:
	$(error make $@ needs a folder whose path has no space; make and make install do not)
endif
