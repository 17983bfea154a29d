# Installing from source. Paths reach the script through the environment, so no shell reads them.
#
#   make install PREFIX=/usr/local LIBDIR=lib DESTDIR=      LIBDIR may be absolute
#   make uninstall                                          with the same variables

.PHONY: install install-lua uninstall installable

PREFIX ?= /usr/local
LIBDIR ?= lib
# The folder that has the libraries and the command. Give it, and nothing is built.
BINARIES ?= $(OUT)

install install-lua uninstall installable: export INSTALL_FROM := $(BINARIES)
install install-lua uninstall: export INSTALL_LIBDIR := $(LIBDIR)
install uninstall: export INSTALL_PREFIX := $(PREFIX)
install uninstall: export INSTALL_DESTDIR := $(DESTDIR)
install-lua: export INSTALL_LUADIR := $(LUADIR)

# Root seldom has Cargo, and must not leave its files in the user's build.
installable: $(if $(SUDO_USER)$(DOAS_USER)$(filter-out file,$(origin BINARIES)),,\
		$(if $(shell command -v $(firstword $(CARGO))),lib))
	@test -f "$$INSTALL_FROM/libdlferry.so" || \
		{ echo "$$INSTALL_FROM has no libdlferry.so: run make first, as a user who has Cargo" >&2; exit 1; }

install: installable
install uninstall:
	@packaging/install.sh $@ $(VERSION)

# What the rockspec runs.
install-lua: installable
	install -d "$${INSTALL_LUADIR:?give LUADIR}/dlferry" "$$INSTALL_LIBDIR"
	install -m 644 bindings/lua/dlferry.lua "$$INSTALL_LUADIR"
	install -m 644 bindings/lua/dlferry/*.* "$$INSTALL_LUADIR/dlferry"
	install -m 755 "$$INSTALL_FROM/libdlferry.so" "$$INSTALL_LIBDIR"
