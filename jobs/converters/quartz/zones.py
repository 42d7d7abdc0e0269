"""The names that Java and .NET give to time zones."""

import re

from tzlocal.windows_tz import win_tz

from jobs.schedules.instants import zone_named

# Java's own, so BST is Bangladesh. EST, MST and HST are fixed offsets in the IANA data as well.
SHORT_IDS = {
    "ACT": "Australia/Darwin", "AET": "Australia/Sydney", "AGT": "America/Argentina/Buenos_Aires",
    "ART": "Africa/Cairo", "AST": "America/Anchorage", "BET": "America/Sao_Paulo",
    "BST": "Asia/Dhaka", "CAT": "Africa/Harare", "CNT": "America/St_Johns",
    "CST": "America/Chicago", "CTT": "Asia/Shanghai", "EAT": "Africa/Addis_Ababa",
    "ECT": "Europe/Paris", "IET": "America/Indiana/Indianapolis", "IST": "Asia/Kolkata",
    "JST": "Asia/Tokyo", "MIT": "Pacific/Apia", "NET": "Asia/Yerevan", "NST": "Pacific/Auckland",
    "PLT": "Asia/Karachi", "PNT": "America/Phoenix", "PRT": "America/Puerto_Rico",
    "PST": "America/Los_Angeles", "SST": "Pacific/Guadalcanal", "VST": "Asia/Ho_Chi_Minh",
}  # fmt: skip
# IANA names only whole hours, so these are places that keep such an offset all year.
PART_HOURS = {
    "+3:30": "Asia/Tehran", "+4:30": "Asia/Kabul", "+5:30": "Asia/Kolkata",
    "+5:45": "Asia/Kathmandu", "+6:30": "Asia/Yangon", "+8:45": "Australia/Eucla",
    "+9:30": "Australia/Darwin", "-9:30": "Pacific/Marquesas",
}  # fmt: skip
OFFSET = re.compile(r"GMT([+-])(\d\d??):?(\d\d)?")


def iana_zone(name: str) -> str:
    if offset := OFFSET.fullmatch(name):
        sign, hours, minutes = offset[1], int(offset[2]), offset[3] or "00"
        if minutes != "00":
            name = PART_HOURS.get(f"{sign}{hours}:{minutes}", name)
        elif hours <= (14 if sign == "+" else 12):
            name = f"Etc/GMT{'-' if sign == '+' else '+'}{hours}"  # POSIX counts westwards.
    elif " " in name:
        name = win_tz.get(name, name)
    return zone_named(SHORT_IDS.get(name, name)).key
