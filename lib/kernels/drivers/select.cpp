// A choice between two tensors of any type, element by element.
#include "lib/kernels/common/map.h"

namespace nopal::kernels::NOPAL_ISA {
namespace {

template <class Word>
NOPAL_INLINE Group<Word> choose_words(Group<uint8_t> condition, Group<Word> chosen, Group<Word> otherwise) {
  return converted<Word>(condition) != 0 ? chosen : otherwise;
}

}  // namespace

extern "C" Status NOPAL_ROUTINE(select)(const Call* call, Schedule* schedule) {
  const auto function = []<class Word>(Word) -> MapGroups {
    return computed(map_groups<choose_words<Word>, uint8_t, Word, Word>);
  };
  return Map::prepare(call, schedule, with_word(size_of(call->outputs[0]->element), function));
}

}  // namespace nopal::kernels::NOPAL_ISA
