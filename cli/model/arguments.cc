#include "cli/model/arguments.h"

#include <string>
#include <vector>

#include "CLI/CLI.hpp"
#include "cli/model/commands.h"
#include "cli/validators.h"

namespace baton::cli {
namespace {

CLI::Validator Count() { return Between(1, 1 << 30); }

CLI::Validator OneOf(std::vector<std::string> words) {
  return CLI::IsMember(std::move(words), CLI::ignore_case);
}

CLI::Option* AddModel(CLI::App& command, ModelOptions& options) {
  CLI::Option* model =
      command
          .add_option("MODEL", options.path,
                      "A Hugging Face folder, a checkpoint directory, a step folder or a job file")
          ->type_name("");
  command.add_option("--step", options.step, "The checkpoint of this step; by default, the latest")
      ->check(StepNumber())
      ->needs(model);
  command
      .add_option("--tokenizer", options.tokenizer,
                  "`bytes`, a tokenizer.json or its folder; by default, the model's")
      ->type_name("NAME");
  return model;
}

void AddDevice(CLI::App& command, DeviceOptions& options) {
  command.add_option("--device", options.device, "By default, a GPU if there is one")
      ->transform(OneOf({"auto", "cpu", "cuda"}));
  command
      .add_option("--dtype", options.dtype,
                  "By default, a checkpoint's own; else bf16 on a GPU and fp32 on a CPU")
      ->transform(OneOf({"fp32", "bf16", "fp16"}));
  command.add_option("--threads", options.threads, "By default, one a core")->check(SmallCount());
}

CLI::Option* AddData(CLI::App& command, DataOptions& options, const char* description) {
  CLI::Option* data = command.add_option("--data", options.paths, description)->type_name("PATH");
  command.add_option("--text-key", options.text_key, "The key of a JSON line that holds its text")
      ->type_name("KEY")
      ->needs(data);
  command.add_option("--sequence-length", options.sequence_length, "Tokens in a sample")
      ->check(Count());
  return data;
}

void AddInitOptions(CLI::App& command, InitOptions& options) {
  CLI::Option* model = AddModel(command, options.model);
  AddData(command, options.data, "The sources: text, JSON Lines or token files, or globs of them");
  command.add_option("--out", options.out, "The job file to write, which also names the job")
      ->type_name("FILE")
      ->capture_default_str();
  command.add_flag("--upcycle", options.upcycle, "Make experts of a dense MODEL's MLPs")
      ->needs(model);
  command.add_option("--experts", options.experts, "In a layer; by default 8, and 0 is dense")
      ->check(Between(0, 1 << 16));
  command.add_option("--architecture", options.architecture, "Without MODEL; by default gpt")
      ->transform(OneOf({"gpt", "t5"}))
      ->excludes(model);
  command
      .add_option("--vocab-size", options.vocab_size, "Without MODEL; by default the tokenizer's")
      ->check(Count())
      ->excludes(model);
  command.add_option("--steps", options.steps, "Steps to train")
      ->check(Count())
      ->capture_default_str();
  command.add_option("--batch-size", options.batch_size, "Samples in a step")
      ->check(Count())
      ->capture_default_str();
}

void AddEvalOptions(CLI::App& command, EvalOptions& options) {
  AddModel(command, options.model)->required();
  CLI::Option* data = AddData(command, options.data, "Evaluate each of these sources whole");
  command.add_option("--job", options.job_file, "Use this job's data, and not the checkpoint's")
      ->type_name("FILE");
  command
      .add_option("--split", options.split, "By default validation, with any validation sources")
      ->transform(OneOf({"train", "validation", "test"}))
      ->excludes(data);
  command
      .add_option("--samples", options.samples,
                  "The most from a split or a source; by default, training.eval_samples")
      ->check(Between(1.0, 1e15));
  command
      .add_option("--batch-size", options.batch_size,
                  "Samples at once; by default, training.micro_batch_size")
      ->check(Count());
  command
      .add_option("--logits", options.logits_file,
                  "Write the inputs, the targets and the logits as safetensors")
      ->type_name("FILE");
  AddDevice(command, options.device);
}

void AddGenerateOptions(CLI::App& command, GenerateOptions& options) {
  AddModel(command, options.model)->required();
  // An optional that is bound directly stays unset for an empty text.
  CLI::Option* prompt = command.add_option_function<std::string>(
      "--prompt", [&options](const std::string& text) { options.prompt = text; },
      "By default, standard input");
  command.add_option("--tokens", options.tokens, "The prompt as ids, such as 5,17,2")
      ->type_name("ID")
      ->delimiter(',')
      ->excludes(prompt);
  command.add_option("--max-tokens", options.max_tokens, "The most to generate; by default 128")
      ->check(Between(1, 1 << 20));
  command.add_option("--temperature", options.temperature,
                     "0 takes the likeliest token, and is the default without the next two");
  command.add_option("--top-k", options.top_k, "Sample among this many of the likeliest tokens")
      ->check(Count());
  command.add_option("--top-p", options.top_p,
                     "Sample among the fewest tokens whose probabilities reach this sum");
  command.add_option("--seed", options.seed, "Repeats a sample; by default, a random one");
  AddDevice(command, options.device);
}

}  // namespace

void AddModelCommands(CommandTable& table) {
  table.AddWithOptions(
      {"init", "Write a commented job file for a model",
       "  baton init --data corpus.txt\n"
       "  baton init --architecture t5 --tokenizer t5-small --data 'shards/*.jsonl'\n"
       "  baton init my-llama --upcycle --data tokens/corpus --out moe.yaml"},
      AddInitOptions, Init);
  table.AddWithOptions({"eval", "Measure the loss of a checkpoint or a Hugging Face model",
                        "  baton eval out --step 500\n"
                        "  baton eval my-llama --job job.yaml --split test\n"
                        "  baton eval my-llama --data wiki.jsonl code.jsonl --json"},
                       AddEvalOptions, Eval);
  table.AddWithOptions(
      {"generate", "Generate text with a checkpoint or a Hugging Face model",
       "  baton generate out --prompt 'To be, or'\n"
       "  baton generate my-llama --temperature 0.8 --top-p 0.95 --seed 1 < prompt.txt"},
      AddGenerateOptions, Generate);
}

}  // namespace baton::cli
