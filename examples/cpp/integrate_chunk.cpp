// Usage: integrate_chunk PONI CHUNK [DEVICE]
// Prints the pattern of a file that holds one frame of 16-bit counts in bitshuffle-LZ4, as a detector sends it.

#include <nlohmann/json.hpp>

#include <fstream>
#include <iostream>
#include <iterator>

#include "pipeline/engine_choice.hpp"
#include "pipeline/settings/reduction_settings.hpp"

using namespace ringstream;

int main(int count, char** arguments) try {
  if (count < 3) throw std::runtime_error("usage: integrate_chunk PONI CHUNK [DEVICE]");
  std::ifstream file(arguments[2], std::ios::binary);
  if (!file) throw std::runtime_error(std::string("cannot open ") + arguments[2]);
  const std::vector<char> chunk(std::istreambuf_iterator<char>(file), {});

  // Once: the service's settings become a plan for the engine.
  const nlohmann::json settings{{"poni", arguments[1]}, {"bins", 100}};
  const auto request = read_reduction_request(SettingsTable::from_json(settings, reduction_keys()));
  const std::optional<Shape> shape = expected_shape(*request);
  if (!shape) throw std::runtime_error("the calibration does not state the detector's shape");
  ThreadPool pool(0);
  const auto recipe = compile_recipe(request, SeriesHeader{}, *shape, pool);
  const EngineChoice choice = choose_engine(count > 3 ? arguments[3] : "auto", 0);
  const auto worker = choice.engine->make_worker();
  std::cerr << "using " << choice.explanation << '\n';

  // For each batch of frames:
  const Batch batch{.format = {*shape, DataType::uint16, Codec::bitshuffle_lz4},
                    .chunks = {std::as_bytes(std::span(chunk))}};
  const BatchResult result = worker->reduce(recipe->plans()[0].plan, batch, Memory::host);
  if (result.faults[0] != ChunkFault::none) throw std::runtime_error(std::string(describe(result.faults[0])));
  std::cout.precision(9);
  for (const float intensity : result.integrations[0].intensity.as<float>()) std::cout << intensity << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
