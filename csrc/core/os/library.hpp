// A shared library that is loaded at run time, so that building Plait needs nothing of it.
#pragma once

#include <dlfcn.h>

#include <stdexcept>
#include <string>

namespace plait {

// It is never unloaded: other threads may be inside it when the process ends.
class Library {
 public:
  explicit Library(const std::string& path) : handle_(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (!handle_) throw std::runtime_error(dlerror());
  }

  // Converts to a pointer to any function.
  struct Symbol {
    template <class Function>
    operator Function*() const {
      return reinterpret_cast<Function*>(address);
    }
    void* address;
  };

  // It may also be in a library that this one needs.
  Symbol operator[](const char* name) const {
    if (void* const address = dlsym(handle_, name)) return {address};
    throw std::runtime_error(dlerror());
  }

 private:
  void* handle_;
};

}  // namespace plait
