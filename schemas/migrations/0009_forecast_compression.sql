-- The table keeps one row per store-item but takes many, so a quick codec serves it better than a
-- small one. Parts that are already stored change as they are merged.
ALTER TABLE stored_forecasts
    MODIFY COLUMN mean CODEC(LZ4),
    MODIFY COLUMN p50 CODEC(LZ4),
    MODIFY COLUMN p80 CODEC(LZ4);
