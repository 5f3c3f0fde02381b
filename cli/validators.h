#ifndef BATON_CLI_VALIDATORS_H_
#define BATON_CLI_VALIDATORS_H_

#include "CLI/CLI.hpp"

namespace baton::cli {

// Keeps the bounds out of the help.
template <typename Number>
CLI::Validator Between(Number least, Number most) {
  return CLI::Range(least, most).description("");
}

// Of ranks, slots or threads.
inline CLI::Validator SmallCount() { return Between(1, 1 << 16); }

inline CLI::Validator StepNumber() { return Between(0.0, 1e15); }

}  // namespace baton::cli

#endif  // BATON_CLI_VALIDATORS_H_
