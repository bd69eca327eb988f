// Lets other Python threads run, for as long as it lives.
//
// Before 3.14, Python ends a daemon thread that asks for the GIL back at exit by unwinding its
// stack. pybind11's own guard then aborts, and the frames above would free Python objects without
// the GIL. So such a thread sleeps here until the process ends, as it does from 3.14 on.
#pragma once

#include <Python.h>
#include <unistd.h>

namespace hybridqa {

class ReleasedGil {
 public:
  ReleasedGil() = default;
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;

  ~ReleasedGil() noexcept(false) {
    struct SleepsIfUnwound {
      bool returned = false;
      ~SleepsIfUnwound() {
        while (!returned) pause();
      }
    } call;
    PyEval_RestoreThread(state_);
    call.returned = true;
  }

 private:
  PyThreadState* const state_ = PyEval_SaveThread();
};

}  // namespace hybridqa
