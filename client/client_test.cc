#include "client/client.h"

#include <filesystem>
#include <functional>
#include <future>
#include <map>
#include <string>
#include <vector>

#include "absl/time/clock.h"
#include "base/formats/tensor_file.h"
#include "base/formats/tensor_proto.h"
#include "base/testing/testing.h"
#include "client/job_request.h"
#include "client/model.h"
#include "google/protobuf/text_format.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/server_builder.h"
#include "onnx/onnx_pb.h"
#include "tenon/v1/artifact.pb.h"
#include "tenon/v1/blob_service.grpc.pb.h"
#include "tenon/v1/job_service.grpc.pb.h"

namespace tenon {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr std::string_view kModule = R"(
nodes { variable { name: "x" type { tensor { dtype: "float32" shape: -1 } } } }
nodes { variable { name: "y" type { tensor { dtype: "float32" shape: -1 } } } }
nodes { call { op: "add" arguments: [0, 1] } }
nodes { function { parameters: [0, 1] body: 2 output_names: "sum" } }
globals { name: "main" function: 3 })";

template <typename Message>
Message FromText(std::string_view text) {
  Message message;
  CHECK(google::protobuf::TextFormat::ParseFromString(text, &message));
  return message;
}

Model Sum() { return ModelOf(FromText<v1::Module>(kModule)); }

Tensor Floats(int64_t count) { return Tensor({kFloat32, {count}}); }

TEST(LoadModel, ReadsAModuleInEitherFormAndAnyCase) {
  const ScratchFolder folder;
  const std::string binary = FromText<v1::Module>(kModule).SerializeAsString();
  for (const std::string& path : {folder.Write("m.pb", binary),
                                  folder.Write("M.TXTPB", absl::StrCat("\xEF\xBB\xBF", kModule))}) {
    const Model model = LoadModel(path).value();
    EXPECT_EQ(model.source->module().SerializeAsString(), binary);
    EXPECT_THAT(model.inputs, ElementsAre("x", "y"));
    EXPECT_THAT(model.outputs, ElementsAre("sum"));
  }
}

TEST(LoadModel, EndsACommentAtAnyLineEnding) {
  const ScratchFolder folder;
  const std::string path = folder.Write("m.txtpb", "#\rnodes {} #\r\nnodes {} #\nnodes {} #");
  EXPECT_EQ(LoadModel(path).value().source->module().nodes_size(), 3);
}

TEST(LoadModel, SaysWhatIsWrongWithAFile) {
  const ScratchFolder folder;
  const auto load = [&](std::string_view name, std::string_view bytes) {
    return LoadModel(folder.Write(name, bytes));
  };
  EXPECT_THAT(load("m.txtpb", "nodes {\r\n  call { op: 7 } }"), IsInputFaultWith("m.txtpb:2:14: "));
  EXPECT_THAT(load("m.txtpb", "nodes { origin: 'gr\xF6' }"), IsInputFaultWith("not UTF-8"));
  EXPECT_THAT(load("m.pb", kModule), IsInputFaultWith("not a binary tenon.v1.Module"));
  EXPECT_THAT(load("m.onnx", "<html>"), IsInputFaultWith("m.onnx: the file is an HTML page"));
  EXPECT_THAT(load("m.pt", "PK"), IsInputFaultWith("must end in .onnx"));
  EXPECT_THAT(LoadModel(folder.PathOf("absent.onnx")), IsInputFaultWith("No such file"));
}

TEST(ModelOf, MovesALargeModuleToABlob) {
  auto module = FromText<v1::Module>(kModule);
  *module.add_nodes()->mutable_constant() = ToProto(Floats(2'000'000));
  const Model model = ModelOf(module);
  ASSERT_EQ(model.blobs.size(), 1);
  EXPECT_EQ(model.blobs[0].id.digest, Digest(module.SerializeAsString()));
  EXPECT_EQ(FromProto(model.source->module_blob()), model.blobs[0].id);
}

TEST(LoadModel, PassesGraphTextOnUnderItsOwnName) {
  const ScratchFolder folder;
  const std::string path = folder.Write("M.RLY", "def @main\r\n");
  const v1::TextSource text = LoadModel(path).value().source->text();
  EXPECT_EQ(text.text(), "def @main\r\n");
  EXPECT_EQ(text.file_name(), path);
  EXPECT_EQ(ModelOfText("", "gr\xF6.rly").source->text().file_name(), "gr\\xf6.rly");
}

TEST(ModelOfText, MovesLargeTextAndLargeConstantsToBlobs) {
  const Model model = ModelOfText(std::string(5'000'000, ' '), "m.rly",
                                  {.virtual_devices = {{"cuda"}, {"cpu", 0, "sram"}},
                                   .constants = {Floats(2'000'000), Floats(2)}});
  const v1::TextSource& text = model.source->text();
  ASSERT_EQ(model.blobs.size(), 2);
  EXPECT_EQ(FromProto(text.meta().constants(0).blob()), model.blobs[0].id);
  EXPECT_EQ(FromProto(text.blob()), model.blobs[1].id);
  EXPECT_EQ(text.meta().constants(1).data().size(), 8);
  EXPECT_FALSE(text.meta().virtual_devices(0).has_id());
  EXPECT_TRUE(text.meta().virtual_devices(1).has_id());
  EXPECT_EQ(text.meta().virtual_devices(1).memory_scope(), "sram");
}

TEST(LoadMetaTable, LeavesOmittedPartsOpenAndFindsConstantsBesideTheFile) {
  const ScratchFolder folder;
  const std::string path = folder.Write("a/meta.json",
                                        "\xEF\xBB\xBF"
                                        R"({
      "VirtualDevice": [{"device": "cpu", "id": 1, "memory_scope": "s"}, {"device": "cuda"}, {}],
      "relay.Constant": ["c.npz"]})");
  ASSERT_THAT(WriteTensorFile(folder.PathOf("a/c.npz"), {{"c", Floats(3)}}), IsOk());
  const MetaTable table = LoadMetaTable(path).value();
  EXPECT_EQ(table.virtual_devices, (std::vector<MetaTable::Device>{{"cpu", 1, "s"}, {"cuda"}, {}}));
  ASSERT_EQ(table.constants.size(), 1);
  EXPECT_EQ(table.constants[0].shape(), Shape{3});
}

TEST(LoadMetaTable, SaysWhatIsWrong) {
  const ScratchFolder folder;
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"{\n,", "meta.json: the file is not JSON: parse error at line 2"},
      {"[]", "is a JSON object"},
      {R"({"Device": []})", R"(has no "Device")"},
      {R"({"VirtualDevice": {}})", "must be a list"},
      {R"({"VirtualDevice": [{}, "cpu"]})", "meta[VirtualDevice][1]: expected an object"},
      {R"({"VirtualDevice": [{"scope": "a"}]})", R"(has no "scope")"},
      {R"({"VirtualDevice": [{"device": 1}]})", R"("device" must be a string)"},
      {R"({"VirtualDevice": [{"id": -1}]})", "omit it"},
      {R"({"VirtualDevice": [{"id": 4294967296}]})", "small integer"},
      {R"({"relay.Constant": [1]})", "expected a path"},
      {R"({"relay.Constant": ["absent.npy"]})", "absent.npy"},
  };
  for (const auto& [json, message] : cases) {
    EXPECT_THAT(LoadMetaTable(folder.Write("meta.json", json)), IsInputFaultWith(message));
  }
}

TEST(MakeJobSpec, SendsBothModelsOfADiff) {
  std::vector<LocalBlob> blobs;
  JobRequest request{.kind = JobKind::kDiff};
  EXPECT_THAT(MakeJobSpec(Sum(), request, blobs), IsInputFaultWith("second model"));
  request.against = ModelOfText(std::string(1'000'000, ' '), "m.rly");
  const v1::JobSpec spec = MakeJobSpec(Sum(), request, blobs).value();
  ASSERT_EQ(blobs.size(), 1);
  EXPECT_EQ(FromProto(spec.against().source().text().blob()), blobs[0].id);
  EXPECT_TRUE(spec.compile().source().has_module());
}

class ExternalDataTest : public testing::Test {
 protected:
  // The tensor, of 8 bytes at offset 4, is in an attribute, where it is easiest to miss.
  std::string WriteModel(std::string_view name, std::string_view location) const {
    const std::string text = absl::StrCat(
        "ir_version: 8 graph { node { attribute { t { name: 'w' data_type: 1 dims: 2 "
        "data_location: EXTERNAL external_data { key: 'offset' value: '4' } "
        "external_data { key: 'location' value: '",
        location, "' } } } } }");
    return folder_.Write(name, FromText<onnx::ModelProto>(text).SerializeAsString());
  }

  const ScratchFolder folder_;
};

TEST_F(ExternalDataTest, BecomesABlob) {
  folder_.Write("data/w.bin", "0123456789ab");
  const Model model = LoadModel(WriteModel("m.onnx", "data/w.bin")).value();
  EXPECT_EQ(model.source->onnx().external_files().at("data/w.bin").digest(),
            Digest("0123456789ab"));
  EXPECT_EQ(model.blobs.size(), 2);
}

TEST_F(ExternalDataTest, NamesTheTensorOfAMissingOrShortFile) {
  const std::string path = WriteModel("m.onnx", "w.bin");
  EXPECT_THAT(LoadModel(path), AllOf(IsInputFaultWith("\"w\""), IsInputFaultWith("No such file")));
  folder_.Write("w.bin", "0123456789a");
  EXPECT_THAT(LoadModel(path), IsInputFaultWith("tensor \"w\" is cut off"));
}

TEST_F(ExternalDataTest, StaysInTheModelsFolder) {
  const std::string outside = folder_.Write("w.bin", "0123456789ab");
  EXPECT_THAT(LoadModel(WriteModel("a/m.onnx", "../w.bin")), IsInputFaultWith("outside"));
  std::filesystem::create_symlink(outside, folder_.PathOf("a/w.bin"));
  EXPECT_THAT(LoadModel(WriteModel("a/m.onnx", "w.bin")), IsInputFaultWith("outside"));
}

TEST_F(ExternalDataTest, FollowsLinksToTheModelsRealFolder) {
  std::filesystem::create_directory(folder_.PathOf("links"));
  std::filesystem::create_symlink(WriteModel("store/1", "w.bin"), folder_.PathOf("links/m.onnx"));
  std::filesystem::create_symlink(folder_.Write("store/2", "0123456789ab"),
                                  folder_.PathOf("links/w.bin"));
  EXPECT_THAT(LoadModel(folder_.PathOf("links/m.onnx")), IsOk());
}

TEST(MakeJobSpec, KeepsTheRequestSmall) {
  JobRequest request{.kind = JobKind::kRun};
  request.inputs.assign(100, {"", Floats(15'000)});
  request.inputs.push_back({"shape", Tensor({kInt64, {4}})});
  std::vector<LocalBlob> blobs;
  const v1::JobSpec spec = MakeJobSpec(Sum(), request, blobs).value();
  EXPECT_LT(spec.ByteSizeLong(), 2 << 20);
  EXPECT_TRUE(spec.inputs(0).tensor().has_data());
  EXPECT_EQ(FromProto(spec.inputs(99).tensor().blob()), blobs.back().id);
  EXPECT_TRUE(spec.inputs(100).tensor().has_data());
}

TEST(MakeJobSpec, RoundsALeastTimeUpSinceNoneMeansNoLimit) {
  std::vector<LocalBlob> blobs;
  const JobRequest request = {.kind = JobKind::kBench, .min_time = absl::Microseconds(500)};
  EXPECT_EQ(MakeJobSpec(Sum(), request, blobs).value().bench().min_time_ms(), 1);
}

TEST(MakeJobSpec, StatesOnlyTheShapesOfInputsThatAreNotGiven) {
  JobRequest request{.compile = {.shapes = {{"x", {2}}, {"y", {3}}}}, .inputs = {{"", Floats(2)}}};
  std::vector<LocalBlob> blobs;
  const v1::JobSpec spec = MakeJobSpec(Sum(), request, blobs).value();
  ASSERT_EQ(spec.compile().inputs_size(), 1);
  EXPECT_EQ(spec.compile().inputs(0).name(), "y");

  request.inputs.push_back({"x", Floats(2)});
  EXPECT_THAT(MakeJobSpec(Sum(), request, blobs),
              IsInputFaultWith("\"y\" is stated as [3], and its tensor is float32[2]"));
}

// Keeps blobs in memory, and has one job of three events. Each stream of them breaks after one, and
// the first submission's answer is lost.
class FlakyServer : public v1::Jobs::Service, public v1::Blobs::Service {
 public:
  using Context = grpc::ServerContext;

  grpc::Status FindMissing(Context*, const v1::FindMissingRequest* request,
                           v1::FindMissingResponse* response) override {
    for (const v1::BlobRef& blob : request->blobs()) {
      if (!blobs.contains(blob.digest())) *response->add_missing() = blob;
    }
    return grpc::Status::OK;
  }

  grpc::Status Upload(Context*, grpc::ServerReader<v1::UploadRequest>* stream,
                      v1::UploadResponse*) override {
    std::string bytes;
    for (v1::UploadRequest chunk; stream->Read(&chunk);) bytes += chunk.data();
    Store(bytes);
    ++uploads;
    return grpc::Status::OK;
  }

  grpc::Status Download(Context*, const v1::DownloadRequest* request,
                        grpc::ServerWriter<v1::DownloadResponse>* stream) override {
    v1::DownloadResponse chunk;
    chunk.set_data(blobs.at(request->blob().digest()));
    stream->Write(chunk);
    return grpc::Status::OK;
  }

  grpc::Status Submit(Context*, const v1::SubmitRequest* request, v1::Job* job) override {
    keys.push_back(request->idempotency_key());
    job->set_id("job");
    if (std::exchange(evicts_once, false)) {
      blobs.clear();
      return {grpc::FAILED_PRECONDITION, "the server lacks a blob"};
    }
    return keys.size() == 1 ? Dropped() : grpc::Status::OK;
  }

  grpc::Status Watch(Context*, const v1::WatchRequest* request,
                     grpc::ServerWriter<v1::JobEvent>* stream) override {
    v1::JobEvent event = request->after() == 2 ? last_event : v1::JobEvent();
    event.set_number(request->after() + 1);
    stream->Write(event);
    return Dropped();
  }

  grpc::Status Get(Context*, const v1::GetRequest* request, v1::Job*) override {
    return request->job() == "job" ? grpc::Status::OK : grpc::Status(grpc::NOT_FOUND, "");
  }

  grpc::Status ListRunners(Context*, const v1::ListRunnersRequest*,
                           v1::ListRunnersResponse*) override {
    return grpc::Status::OK;
  }

  v1::BlobRef Store(std::string_view bytes) {
    blobs[Digest(bytes)] = bytes;
    return ToProto(BlobId{Digest(bytes), std::ssize(bytes)});
  }

  std::map<std::string, std::string> blobs;
  int uploads = 0;
  bool evicts_once = false;  // At the next submission.
  std::vector<std::string> keys;
  v1::JobEvent last_event;

 private:
  static grpc::Status Dropped() { return {grpc::UNAVAILABLE, "dropped"}; }
};

class ClientTest : public testing::Test {
 protected:
  ClientTest() {
    int port = 0;
    server_ = grpc::ServerBuilder()
                  .AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port)
                  .RegisterService(static_cast<v1::Jobs::Service*>(&fake_))
                  .RegisterService(static_cast<v1::Blobs::Service*>(&fake_))
                  .BuildAndStart();
    address_ = absl::StrCat("127.0.0.1:", port);
    const auto record = [this](const v1::JobEvent& event) {
      if (event.number() > 0) numbers_.push_back(event.number());
    };
    client_ = Client::Open({.server = address_, .patience = absl::Seconds(1), .on_event = record})
                  .value();
  }

  FlakyServer fake_;
  std::unique_ptr<grpc::Server> server_;
  std::string address_;
  std::vector<uint64_t> numbers_;
  std::unique_ptr<Client> client_;
};

TEST_F(ClientTest, MakesOneJobAndResumesItsStream) {
  fake_.last_event.mutable_result()->mutable_compile()->set_kernels(7);
  EXPECT_EQ(client_->Do(Sum(), {}).value().compile().kernels(), 7);
  EXPECT_THAT(numbers_, ElementsAre(1, 2, 3));
  ASSERT_EQ(fake_.keys.size(), 2);
  EXPECT_EQ(fake_.keys[0], fake_.keys[1]);
  EXPECT_NE(fake_.keys[0], "");
}

TEST_F(ClientTest, GivesAJobsOwnError) {
  fake_.last_event = FromText<v1::JobEvent>("error { code: 12 message: 'no such operator' }");
  EXPECT_EQ(client_->Wait("job").status(), absl::UnimplementedError("no such operator"));
  EXPECT_THAT(client_->GetJob("other"), IsInputFaultWith("no job \"other\""));
}

TEST_F(ClientTest, UploadsEachBlobOnce) {
  const Tensor large = Floats(3'500'000);
  const JobRequest request{.kind = JobKind::kRun, .inputs = {{"x", large}, {"y", large}}};
  ASSERT_THAT(client_->Upload(Sum(), request), IsOk());
  ASSERT_THAT(client_->Upload(Sum(), request), IsOk());
  EXPECT_EQ(fake_.uploads, 1);
  EXPECT_TRUE(fake_.blobs.contains(Digest(large.bytes())));
}

TEST_F(ClientTest, UploadsAgainWhatIsEvictedBeforeItsJobIsAccepted) {
  fake_.evicts_once = true;
  fake_.last_event.mutable_result();
  const Tensor large = Floats(100'000);
  EXPECT_THAT(client_->Do(Sum(), {.kind = JobKind::kRun, .inputs = {{"x", large}}}), IsOk());
  EXPECT_EQ(fake_.uploads, 2);
}

TEST_F(ClientTest, FetchesOutputsFromEitherPlace) {
  const Tensor tensor = Tensor::FromInts({kInt32, {2}}, {4, -5});
  v1::Execution execution;
  *execution.add_outputs()->mutable_tensor() = ToProto(tensor);
  *execution.add_outputs()->mutable_tensor() = ToProto(tensor);
  *execution.mutable_outputs(1)->mutable_tensor()->mutable_blob() = fake_.Store(tensor.bytes());
  const auto is_tensor = testing::Field(&NamedTensor::tensor, tensor);
  EXPECT_THAT(client_->FetchOutputs(execution).value(), ElementsAre(is_tensor, is_tensor));
}

TEST_F(ClientTest, SavesAnArtifactThatAnotherServerCanTake) {
  auto manifest = FromText<v1::Manifest>("format_version: 1");
  *manifest.add_devices()->mutable_library() = fake_.Store("code");
  const BlobId id = FromProto(fake_.Store(manifest.SerializeAsString()));
  const ScratchFolder folder;
  ASSERT_THAT(client_->SaveArtifact(id, folder.PathOf("m.tenon")), IsOk());
  EXPECT_EQ(std::ranges::distance(std::filesystem::directory_iterator(folder.path())), 1);

  const auto blobs = std::exchange(fake_.blobs, {});
  const Model model = LoadModel(folder.PathOf("m.tenon")).value();
  EXPECT_EQ(FromProto(client_->Upload(model, {.kind = JobKind::kBench}).value().artifact()), id);
  EXPECT_EQ(fake_.blobs, blobs);
  EXPECT_THAT(client_->Upload(model, {.compile = {.targets = {"llvm"}}}),
              IsInputFaultWith("already compiled"));
}

TEST_F(ClientTest, BlamesTheFarmForAServerThatHasGone) {
  server_.reset();
  for (const absl::Status& status :
       {client_->Wait("job").status(), Client::Open({.server = address_}).status()}) {
    EXPECT_TRUE(absl::IsUnavailable(status));
    EXPECT_THAT(status.message(), HasSubstr(address_));
  }
  EXPECT_THAT(Client::Open({.server = "127.0.0.1"}), IsInputFaultWith("HOST:PORT"));
}

// It greets, and accepts a job. It answers nothing else.
class HangingServer : public v1::Jobs::Service, public v1::Blobs::Service {
 public:
  using Context = grpc::ServerContext;

  grpc::Status ListRunners(Context*, const v1::ListRunnersRequest*,
                           v1::ListRunnersResponse*) override {
    return grpc::Status::OK;
  }

  grpc::Status Submit(Context* call, const v1::SubmitRequest* request, v1::Job* job) override {
    job->set_id("job");
    return request->spec().name() == "accepted" ? grpc::Status::OK : Hang(*call);
  }

  grpc::Status FindMissing(Context* call, const v1::FindMissingRequest* request,
                           v1::FindMissingResponse* response) override {
    *response->mutable_missing() = request->blobs();
    return request->blobs_size() == 1 ? grpc::Status::OK : Hang(*call);
  }

  grpc::Status Upload(Context* call, grpc::ServerReader<v1::UploadRequest>*,
                      v1::UploadResponse*) override {
    return Hang(*call);
  }

  grpc::Status Download(Context* call, const v1::DownloadRequest*,
                        grpc::ServerWriter<v1::DownloadResponse>*) override {
    return Hang(*call);
  }

  grpc::Status Watch(Context* call, const v1::WatchRequest*,
                     grpc::ServerWriter<v1::JobEvent>*) override {
    return Hang(*call);
  }

  grpc::Status Cancel(Context* call, const v1::CancelRequest*, v1::Job*) override {
    return Hang(*call);
  }

 private:
  static grpc::Status Hang(const Context& call) {
    while (!call.IsCancelled()) absl::SleepFor(absl::Milliseconds(10));
    return grpc::Status::CANCELLED;
  }
};

TEST(Client, EndsEachCallSoonAfterItsTimeout) {
  HangingServer fake;
  int port = 0;
  const auto server = grpc::ServerBuilder()
                          .AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port)
                          .RegisterService(static_cast<v1::Jobs::Service*>(&fake))
                          .RegisterService(static_cast<v1::Blobs::Service*>(&fake))
                          .BuildAndStart();
  const absl::Duration timeout = absl::Milliseconds(100);
  const std::string address = absl::StrCat("127.0.0.1:", port);
  const auto client = Client::Open({.server = address}).value();
  const auto hasty = Client::Open({.server = address, .timeout = timeout}).value();
  const auto run = [&](std::vector<NamedTensor> inputs) {
    return client
        ->Do(Sum(), {.kind = JobKind::kRun, .inputs = std::move(inputs), .timeout = timeout})
        .status();
  };
  const auto submit = [&](std::string_view name) {
    return client->Submit(
        FromText<v1::JobSpec>(absl::StrCat("timeout_ms: 100 name: '", name, "'")));
  };
  const std::function<absl::Status()> calls[] = {
      [&] { return run({{"x", Floats(100'000)}, {"y", Floats(200'000)}}); },  // FindMissing.
      [&] { return run({{"x", Floats(100'000)}}); },                          // Upload.
      [&] { return submit("ignored").status(); },
      [&] { return client->Wait(submit("accepted").value()).status(); },
      [&] { return client->Within(timeout).FetchBlob({Digest("a"), 1}).status(); },
      [&] { return hasty->Cancel("job").status(); },
  };
  std::vector<std::future<absl::Status>> ends;
  for (const auto& call : calls) ends.push_back(std::async(std::launch::async, call));
  for (auto& end : ends) {
    const absl::Status status = end.get();
    EXPECT_TRUE(absl::IsDeadlineExceeded(status)) << status;
    EXPECT_THAT(status.message(), HasSubstr("the timeout of 100ms passed"));
  }
}

}  // namespace
}  // namespace tenon
