const csv = await tools.disk__read({ path: "shared/prices.csv" });
const rows = csv.trim().split("\n").slice(1).map((line) => line.split(","));
const total = rows.reduce((sum, [, cents]) => sum + Number(cents), 0);
await tools.notes__save({ name: "total", text: `${total} cents` });
return { items: rows.length, total };
