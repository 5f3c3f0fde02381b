#include "parameters/declaration.h"
#include "spec/testing.h"

// The keys that each family's config becomes. tests/test_families.py compares with transformers.

namespace baton::spec {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr std::string_view kInitFrom = "model: {init_from: hf}\n";
constexpr std::string_view kSmallLlama =
    R"("hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 4)";

class FamiliesTest : public JobFileTest {
 protected:
  void WriteConfig(std::string_view type, std::string_view members) {
    folder_.Write("hf/config.json",
                  absl::StrCat("{\"model_type\": \"", type, "\",\n", members, "}"));
  }

  std::vector<int> Experts() const {
    std::vector<int> experts(Blocks(job_.model()).main_layers());
    for (int i = 0; i < std::ssize(experts); ++i) experts[i] = ExpertsOfLayer(job_.model(), i);
    return experts;
  }

  // With the folder, and as on a machine that lacks it.
  void ExpectResolved() {
    EXPECT_EQ(problems_.error_count(), 0) << problems_.ToStatus();
    for (int round = 0; round < 2; ++round) {
      ASSERT_OK_AND_ASSIGN(const v1::JobSpec again, Resolve(job_));
      EXPECT_EQ(again.DebugString(), job_.DebugString());
      std::filesystem::remove_all(folder_.Path("hf"));
    }
  }
};

TEST_F(FamiliesTest, TheBalanceCoefficientIsSharedAmongTheLayersWithExperts) {
  WriteConfig("qwen3_moe", R"("num_hidden_layers": 6, "decoder_sparse_step": 2, "num_experts": 8,
    "mlp_only_layers": [3, 9], "num_experts_per_tok": 4, "router_aux_loss_coef": 0.01)");
  Load(kName, kInitFrom, kData, kTraining);
  EXPECT_THAT(Experts(), ElementsAre(0, 8, 0, 0, 0, 8));
  EXPECT_DOUBLE_EQ(job_.model().moe().aux_loss_coeff(), 0.02);
  ExpectResolved();
}

TEST_F(FamiliesTest, ReadsDeepSeeksOwnSpelling) {
  constexpr std::string_view kMembers = R"("aux_loss_alpha": 0.001, "seq_aux": true,
    "moe_layer_freq": 1, "num_nextn_predict_layers": 1, "topk_method": "noaux_tc",
    "max_position_embeddings": 163840, "rope_theta": 10000, "rope_scaling": {"type": "yarn",
    "factor": 40, "mscale": 1.0, "mscale_all_dim": 1.0, "original_max_position_embeddings": 4096})";
  WriteConfig("deepseek_v3", absl::StrCat(kMembers, R"(, "scoring_func": "softmax")"));
  EXPECT_THAT(Load(kName, kInitFrom, kData, kTraining), ElementsAre(HasSubstr("scoring_func")));

  WriteConfig("deepseek_v3", kMembers);
  Load(kName, kInitFrom, kData, kTraining);
  const v1::Moe& moe = job_.model().moe();
  EXPECT_EQ(moe.aux_loss_coeff(), 0.001);
  EXPECT_EQ(moe.balance_scope(), v1::BALANCE_SCOPE_SEQUENCE);
  EXPECT_EQ(moe.bias_update_rate(), 0);
  EXPECT_EQ(job_.model().mtp().depth(), 1);
  EXPECT_EQ(job_.model().rope_scaling().mscale_all_dim(), 1);
  v1::Model main = job_.model();
  main.clear_mtp();
  EXPECT_EQ(CountParameters(main).total / 1'000'000'000, 671);
  ExpectResolved();
}

TEST_F(FamiliesTest, ConvertsSwitchsCapacityUnlessTheJobHasItsOwn) {
  WriteConfig("switch_transformers", R"("num_layers": 6, "num_sparse_encoder_layers": 2,
    "num_decoder_layers": 2, "num_sparse_decoder_layers": 2, "expert_capacity": 64)");
  constexpr std::string_view kTokens =
      "data: {sources: [{path: tokens}], special_tokens: "
      "{first_sentinel: 32099, sentinels: 100}}\n";
  Load(kName, "model: {init_from: hf, dropout: 0, moe: {capacity_factor: 1.5}}\n", kTokens,
       kTraining);
  EXPECT_EQ(job_.model().moe().capacity_factor(), 1.5);
  EXPECT_EQ(job_.model().moe().min_capacity(), 0);
  EXPECT_EQ(job_.model().dropout(), 0);
  EXPECT_EQ(job_.model().attention_dropout(), 0.1);

  EXPECT_THAT(Load(kName, kInitFrom, kTokens, kTraining),
              Contains(HasSubstr("expert_capacity 64 a sequence becomes moe.capacity_factor 2 ")));
  EXPECT_THAT(Experts(), ElementsAre(0, 8, 0, 0, 8, 0, 8, 8));
  EXPECT_EQ(job_.model().moe().eval_capacity_factor(), 0);
  EXPECT_EQ(job_.model().moe().drop_policy(), v1::DROP_POLICY_POSITION);
  EXPECT_EQ(job_.data().special_tokens().end_of_document(), 1);
  ExpectResolved();
}

TEST_F(FamiliesTest, UpcyclingLeavesTheExpertsToTheJob) {
  WriteConfig("llama", kSmallLlama);
  EXPECT_THAT(
      Load(kName, "model: {init_from: hf, moe: {num_experts: 4, top_k: 1}}\n", kData, kTraining),
      ElementsAre(HasSubstr("is dense; to make experts of its MLPs, add `upcycle: true`")));
  EXPECT_THAT(Load(kName, "model: {init_from: hf, upcycle: true, moe: {expert_hidden_size: 8}}\n",
                   kData, kTraining),
              ElementsAre(HasSubstr("is 8, but the model in init_from has 96")));
  EXPECT_THAT(Load(kName, "model: {init_from: hf, upcycle: true, moe: {layer_interval: 2}}\n",
                   kData, kTraining),
              IsEmpty());
  EXPECT_THAT(Experts(), ElementsAre(0, 8, 0, 8));
  EXPECT_EQ(job_.model().moe().expert_hidden_size(), 96);
  ExpectResolved();

  WriteConfig("mixtral", R"("router_aux_loss_coef": 0)");
  EXPECT_THAT(Load(kName, "model: {init_from: hf, upcycle: true}\n", kData, kTraining),
              Contains(HasSubstr("model.upcycle: needs a dense model")));
}

TEST_F(FamiliesTest, AJobCannotAddWhatTheModelLacks) {
  WriteConfig("llama", kSmallLlama);
  EXPECT_THAT(Load(kName, "model: {init_from: hf, rope_scaling: {type: linear, factor: 2}}\n",
                   kData, kTraining),
              Contains(HasSubstr("type: is linear, but the model in init_from has none")));
}

TEST_F(FamiliesTest, AWindowMattersOnlyIfALayerHasIt) {
  constexpr std::string_view kWindow = R"("use_sliding_window": true, "sliding_window": 8, )";
  WriteConfig("qwen3", absl::StrCat(kWindow, R"("num_hidden_layers": 28)"));
  EXPECT_THAT(Load(kName, kInitFrom, kData, kTraining), IsEmpty());
  WriteConfig("qwen3", absl::StrCat(kWindow, R"("num_hidden_layers": 29)"));
  EXPECT_THAT(Load(kName, kInitFrom, kData, kTraining),
              ElementsAre(HasSubstr("exceeds the sliding_window")));
}

}  // namespace
}  // namespace baton::spec
