#pragma once

#include <Python.h>
#include <unistd.h>

namespace plait {

// Releases Python's lock for a scope.
class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  ~WithoutGil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      // At exit Python ends a daemon thread by unwinding it, which would abort the process here.
      for (;;) pause();
    }
  }

 private:
  PyThreadState* state_;
};

}  // namespace plait
