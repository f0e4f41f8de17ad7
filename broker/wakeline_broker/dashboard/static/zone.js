// Tells the server the viewer's time zone, in which it labels the charts.
"use strict";

{
  const base = new URL("..", document.currentScript.src).pathname;
  const zone = encodeURIComponent(Intl.DateTimeFormat().resolvedOptions().timeZone);
  document.cookie = `wakeline_zone=${zone}; path=${base}; max-age=31536000; samesite=lax`;
}
