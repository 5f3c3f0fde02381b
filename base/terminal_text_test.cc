#include "base/terminal_text.h"

#include <random>
#include <string>

#include "gtest/gtest.h"
#include "utf8_validity.h"

namespace baton {
namespace {

TEST(TerminalText, KeepsOrdinaryText) {
  const std::string text = "café 損失 🙂 C:\\dir\n\tשלום";
  EXPECT_EQ(TerminalText(text), text);
  EXPECT_EQ(TerminalLine("a\n\tb"), R"(a\n\tb)");
}

TEST(TerminalText, EscapesWhatATerminalWouldObey) {
  EXPECT_EQ(TerminalText("\x1b[2J\r\a\x7f"), R"(\x1b[2J\x0d\x07\x7f)");
  EXPECT_EQ(TerminalText(std::string(1, '\0')), R"(\x00)");
  EXPECT_EQ(TerminalText("\xc2\x9b"), "\\u009b");
  // NOLINTNEXTLINE(misc-misleading-bidirectional)
  EXPECT_EQ(TerminalText("\xe2\x80\xae\xe2\x81\xa6"), "\\u202e\\u2066");
}

TEST(TerminalText, EscapesEachByteThatIsNotUtf8) {
  EXPECT_EQ(TerminalText("\x9b\xff"), R"(\x9b\xff)");
  // Cut short, overlong, and a surrogate.
  EXPECT_EQ(TerminalText("\xe2\x82!"), R"(\xe2\x82!)");
  EXPECT_EQ(TerminalText("\xc0\x9b"), R"(\xc0\x9b)");
  EXPECT_EQ(TerminalText("\xed\xa0\x80"), R"(\xed\xa0\x80)");
}

TEST(TerminalText, GivesValidTextThatNeedsNoMoreEscapesForAnyBytes) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int round = 0; round < 2000; ++round) {
    std::string bytes(random() % 12, ' ');
    for (char& byte : bytes) byte = static_cast<char>(random());
    const std::string line = TerminalLine(bytes);
    EXPECT_TRUE(utf8_range::IsStructurallyValid(line));
    EXPECT_EQ(TerminalLine(line), line);
  }
}

}  // namespace
}  // namespace baton
