#pragma once

#include <locale>
#include <string>

/// Makes streams write and expect 1234.5 as "1 2 3 4,5", with no need for a locale to be installed.
inline void use_odd_locale() {
  struct OddNumbers : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
    char do_thousands_sep() const override { return ' '; }
    std::string do_grouping() const override { return "\1"; }
  };
  std::locale::global(std::locale(std::locale::classic(), new OddNumbers));
}
