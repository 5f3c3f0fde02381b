#include "cli/data/arguments.h"

#include <limits>

#include "CLI/CLI.hpp"
#include "cli/data/merge.h"
#include "cli/data/show.h"
#include "cli/data/stats.h"
#include "cli/data/tokenize.h"
#include "cli/data/verify.h"
#include "cli/validators.h"

namespace baton::cli {
namespace {

CLI::Validator AtLeast(int32_t least) {
  return Between(least, std::numeric_limits<int32_t>::max());
}

void AddOutputOptions(CLI::App& command, TokenOutputOptions& options) {
  command.add_option("-o,--out", options.prefix, "Write PREFIX.bin and PREFIX.idx")
      ->required()
      ->type_name("PREFIX");
  command.add_flag("--overwrite", options.overwrite, "Replace them if they exist");
}

void AddTokenizeOptions(CLI::App& command, TokenizeOptions& options) {
  command
      .add_option("INPUT", options.inputs, "Text or JSON Lines, also as .gz or .zst; globs work")
      ->required()
      ->type_name("");
  AddOutputOptions(command, options.output);
  command
      .add_option("--tokenizer", options.text.tokenizer, "`bytes`, a tokenizer.json or its folder")
      ->required()
      ->type_name("TOKENIZER");
  command.add_option("--text-key", options.text.text_key, "The key of a JSON line's document")
      ->capture_default_str()
      ->type_name("KEY");
  command
      .add_option("--end-of-document", options.text.end_of_document,
                  "The id to append to each document; by default, the tokenizer's own")
      ->check(AtLeast(0))
      ->type_name("ID");
  command.add_flag("--skip-bad-lines", options.text.skip_bad_lines,
                   "Report a line that cannot be read, and go on without it");
  command
      .add_option("--workers", options.workers,
                  "Tokenizers to run at once; by default one a core, up to 32")
      ->check(Between(1, 512));
}

void AddTokenInputs(CLI::App& command, std::vector<std::string>& inputs) {
  command.add_option("INPUT", inputs, "The prefixes of .bin and .idx pairs; globs work")
      ->required()
      ->type_name("");
}

void AddMergeOptions(CLI::App& command, MergeOptions& options) {
  AddTokenInputs(command, options.inputs);
  AddOutputOptions(command, options.output);
}

void AddVerifyOptions(CLI::App& command, VerifyTokensOptions& options) {
  AddTokenInputs(command, options.inputs);
  CLI::Option* vocab_size =
      command.add_option("--vocab-size", options.vocab_size, "Every id must be below this")
          ->check(AtLeast(1));
  command.add_option("--tokenizer", options.tokenizer, "Every id must be in its vocabulary")
      ->type_name("TOKENIZER")
      ->excludes(vocab_size);
}

CLI::Option* AddSubject(CLI::App& command, std::string& path, std::string& tokenizer) {
  command.add_option("PATH", path, "A job file; or token files or text, as a job names a source")
      ->required()
      ->type_name("");
  return command
      .add_option("--tokenizer", tokenizer, "For a source: `bytes`, a tokenizer.json or its folder")
      ->type_name("TOKENIZER");
}

void AddStatsOptions(CLI::App& command, StatsOptions& options) {
  AddSubject(command, options.path, options.tokenizer);
}

void AddShowOptions(CLI::App& command, ShowOptions& options) {
  const auto from = [](double least) { return Between(least, 1e15); };
  CLI::Option* tokenizer = AddSubject(command, options.path, options.tokenizer);
  CLI::Option* step =
      command.add_option("--step", options.step, "A job's training step; by default, the first")
          ->check(from(1));
  CLI::Option* split = command
                           .add_option("--split", options.split,
                                       "`validation`, `test` or the name of a validation source")
                           ->type_name("NAME")
                           ->excludes(step);
  CLI::Option* limit =
      command.add_option("--limit", options.limit, "The most samples to show")->check(from(1));
  command.add_option("--document", options.document, "A source's document, counted from 0")
      ->check(from(0))
      ->excludes(step, split, limit);
  tokenizer->excludes(step, split, limit);
}

}  // namespace

void AddDataCommands(CommandTable& table) {
  CLI::App& group = table.AddGroup(
      {"data", "Tokenize text, and work with token files",
       "  baton data tokenize 'shards/*.jsonl.zst' --tokenizer gpt2 --out tokens/web\n"
       "  baton data verify tokens/web --tokenizer gpt2"});
  table.AddWithOptions(
      {"tokenize", "Turn text or JSON Lines into Megatron token files",
       "  baton data tokenize 'shards/*.jsonl.zst' --tokenizer gpt2 --out tokens/web\n"
       "  baton data tokenize book.txt --tokenizer bytes --out tokens/book"},
      AddTokenizeOptions, Tokenize, &group);
  table.AddWithOptions({"merge", "Join token files into one pair",
                        "  baton data merge 'tokens/shard_*' tokens/books --out tokens/all"},
                       AddMergeOptions, Merge, &group);
  table.AddWithOptions({"verify", "Read all of some token files, and check their indices and ids",
                        "  baton data verify 'tokens/shard_*' --vocab-size 50257\n"
                        "  baton data verify tokens/web --tokenizer gpt2"},
                       AddVerifyOptions, VerifyTokens, &group);
  table.AddWithOptions(
      {"stats", "Count a source's documents and tokens, or the epochs of each source of a job",
       "  baton data stats job.yaml\n"
       "  baton data stats 'tokens/shard_*'"},
      AddStatsOptions, Stats, &group);
  table.AddWithOptions({"show", "Print the samples of a job's step, or a document of a source",
                        "  baton data show job.yaml --step 1200\n"
                        "  baton data show job.yaml --split validation --limit 3\n"
                        "  baton data show tokens/web --document 7 --tokenizer gpt2"},
                       AddShowOptions, Show, &group);
}

}  // namespace baton::cli
