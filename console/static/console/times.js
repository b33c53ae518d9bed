// Beside each time in UTC, shows it in the reader's own zone.
const zone = { timeZoneName: "short", hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const clock = new Intl.DateTimeFormat("en-GB", zone);
const dayAndClock = new Intl.DateTimeFormat("en-GB", { ...zone, day: "numeric", month: "short" });

function addLocalTimes() {
  for (const time of document.querySelectorAll("time[datetime]:not(:has(.local))")) {
    const moment = new Date(time.dateTime);
    if (moment.getTimezoneOffset() === 0) continue;
    const text = (moment.getDate() === moment.getUTCDate() ? clock : dayAndClock).format(moment);
    time.append(" ", Object.assign(document.createElement("span"), { className: "local", textContent: `(${text})` }));
  }
}

addLocalTimes();
new MutationObserver(addLocalTimes).observe(document.body, { childList: true, subtree: true });
