// Parses, walks, minifies and validates a document with simdjson.
#include <iostream>

#include "simdjson.h"

int main(int, char **words) {
    std::string text = "[";
    for (long at = 0; at < 3000; at++) {
        text += "{\"id\": " + std::to_string(at * at * 7919) + ", \"score\": " + std::to_string(at / 7.0) +
                ", \"name\": \"caf\xc3\xa9 \\\"number\\\" " + std::to_string(at) + "\", \"tags\": [true, null, -1e3]},\n";
    }
    text.replace(text.size() - 2, 2, "]");
    simdjson::padded_string padded(text);
    simdjson::dom::parser whole;
    simdjson::ondemand::parser lazy;
    std::string minified(text.size() + simdjson::SIMDJSON_PADDING, ' ');
    double scores = 0;
    size_t sum = 0, length;
    for (int round = 0; round < 8 * std::stoi(words[1]); round++) {
        for (auto record : whole.parse(padded)) sum += uint64_t(record["id"]) + std::string_view(record["name"]).size();
        auto document = lazy.iterate(padded);
        for (auto record : document) scores += double(record["score"]);
        if (simdjson::minify(text.data(), text.size(), minified.data(), length)) return 1;
        sum += length + simdjson::validate_utf8(text);
    }
    std::cout << simdjson::get_active_implementation()->name() << ' ' << sum << ' ' << scores << '\n';
}
