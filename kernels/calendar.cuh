// The Gregorian calendar, and the clocks of time zones. Days and seconds count from 1970.
#pragma once

#include "marks.cuh"
#include "scalar.cuh"

enum class CalendarFunction : u32 {
  // The operand of these is a day within 100 million of 1970.
  Year,
  Month,
  Day,
  DayOfYear,
  StartOfMonth,
  StartOfQuarter,
  StartOfYear,
  AddMonths,  // The second operand counts months. A day beyond its month's end becomes the last.

  // The operands of these are a second and a span of ClockChanges. They give a clock's offset.
  OffsetAtInstant,
  // These take a local time. If it is skipped they give a null.
  EarlierOffset,
  LaterOffset,
  OnlyOffset,  // Doubts a local time that is skipped or repeated.
};

// From the instant `start` on, a zone's clock is `offset` seconds ahead of UTC.
struct ClockChange {
  i64 start;
  i64 offset;
};

struct CivilDate {
  i64 year;
  u32 month, day;  // Both count from 1.
};

// The arithmetic counts years from March, so that a leap day is the last, and from so many cycles
// of 400 years before year 0 that no number is negative.
constexpr u64 CYCLE_DAYS = 146097;
constexpr u64 EARLY_CYCLES = 1 << 20;
constexpr i64 DAYS_BEFORE_1970 = EARLY_CYCLES * CYCLE_DAYS + 719468;

DEVICE CivilDate date_of(i64 days) {
  const u64 quarter_days = 4 * u64(days + DAYS_BEFORE_1970) + 3;
  const u64 century = quarter_days / CYCLE_DAYS;
  const u32 in_century = u32(quarter_days % CYCLE_DAYS) | 3, in_year = in_century % 1461 / 4;
  const u32 since_march = (5 * in_year + 2) / 153;
  const bool is_next_year = since_march >= 10;
  return {i64(100 * century + in_century / 1461 + is_next_year - 400 * EARLY_CYCLES),
          is_next_year ? since_march - 9 : since_march + 3,
          in_year - (153 * since_march + 2) / 5 + 1};
}

// The first day of the month that is `months` after January of `year`.
DEVICE i64 start_of_month(i64 year, i64 months) {
  const u64 since_march = 12 * (year + 400 * EARLY_CYCLES) + months - 2, years = since_march / 12;
  const u64 leap_days = years / 4 - years / 100 + years / 400;
  return i64(365 * years + leap_days + (153 * u32(since_march % 12) + 2) / 5) - DAYS_BEFORE_1970;
}

DEVICE i64 compute_date(CalendarFunction function, i64 days, i64 months) {
  const CivilDate date = date_of(days);
  switch (function) {
    case CalendarFunction::Year:
      return date.year;
    case CalendarFunction::Month:
      return date.month;
    case CalendarFunction::Day:
      return date.day;
    case CalendarFunction::DayOfYear:
      return days - start_of_month(date.year, 0) + 1;
    case CalendarFunction::StartOfMonth:
      return days - date.day + 1;
    case CalendarFunction::StartOfQuarter:
      return start_of_month(date.year, (date.month - 1) / 3 * 3);
    case CalendarFunction::StartOfYear:
      return start_of_month(date.year, 0);
    default:
      const i64 same_day = start_of_month(date.year, date.month - 1 + months) + date.day - 1;
      return lesser(same_day, start_of_month(date.year, date.month + months) - 1);
  }
}

// The first of a zone's changes holds for all times before the second.
DEVICE Value find_offset(CalendarFunction function, i64 second, Text zone) {
  const ClockChange* changes = reinterpret_cast<const ClockChange*>(zone.bytes);
  const u32 count = zone.length / sizeof(ClockChange);
  const bool is_local = function != CalendarFunction::OffsetAtInstant;
  const u32 next = first_failing({1, count}, [&](u32 i) {
    return changes[i].start + (is_local ? changes[i].offset : 0) <= second;
  });
  const ClockChange last = changes[next - 1];
  if (!is_local) return Value::of(last.offset);

  const bool is_skipped = next < count && second >= changes[next].start + last.offset;
  const bool is_repeated = next > 1 && second < last.start + changes[next - 2].offset;
  if (function == CalendarFunction::OnlyOffset && (is_skipped || is_repeated))
    return Value::doubt();
  if (is_skipped) return {};
  const bool takes_earlier = is_repeated && function == CalendarFunction::EarlierOffset;
  return Value::of(takes_earlier ? changes[next - 2].offset : last.offset);
}

DEVICE Value compute_calendar(CalendarFunction function, i128 a, i128 b) {
  switch (function) {
    case CalendarFunction::OffsetAtInstant:
    case CalendarFunction::EarlierOffset:
    case CalendarFunction::LaterOffset:
    case CalendarFunction::OnlyOffset:
      return find_offset(function, i64(a), text_of(b));
    default:
      return Value::of(compute_date(function, i64(a), i64(b)));
  }
}
