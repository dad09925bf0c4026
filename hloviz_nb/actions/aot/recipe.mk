# `make` builds the program `main` from your main.cc, which includes ${stem}.h.
# For another architecture, set CXX, and point TF_LIBS at an Abseil that is built for it.

TF ?= ${tensorflow}
TF_LIBS ?= $(TF)/libtensorflow_framework.so.2 -Wl,-rpath,$(TF)
CXXFLAGS ?= -O2

RUNTIME := $(TF)/xla_aot_runtime_src
SOURCES := $(wildcard $(RUNTIME)/tensorflow/compiler/tf2xla/*.cc $(RUNTIME)/xla/*.cc \
  $(RUNTIME)/xla/tsl/concurrency/*.cc \
  $(patsubst %,$(RUNTIME)/xla/backends/cpu/runtime/%.cc,rng_state_lib ${libraries}))
OBJECTS := $(patsubst $(RUNTIME)/%.cc,runtime/%.o,$(SOURCES))
COMPILE = $(CXX) -std=c++17 -w -isystem $(TF)/include $(CXXFLAGS)

main: main.cc ${stem}.h ${stem}.o ${stem}_constants.o ${stem}_metadata.o $(OBJECTS)
	$(COMPILE) $(filter-out %.h,$^) $(TF_LIBS) -pthread -o $@

runtime/%.o: $(RUNTIME)/%.cc
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@
